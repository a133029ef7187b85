/* piecemill's C library: encodes and decodes with a file that `piecemill compile` has written.
 *
 * - A negative result is an error code. The message is written to the `error` buffer of the call's
 *   options, and `piecemill_error` returns it too.
 * - Callers own all buffers, except for the text that a stream returns.
 * - A call for one text returns the full size of its output, but writes at most `capacity` items.
 *   If the size is larger than `capacity`, call again with a buffer of that size. With a capacity
 *   of 0, the buffers may be null.
 * - Texts are UTF-8 with a size in bytes. Neither inputs nor outputs are null-terminated.
 * - Any number of threads may use one tokenizer at once, and so may a forked child. A thread needs
 *   128 kB of stack.
 */
#ifndef PIECEMILL_H
#define PIECEMILL_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(PIECEMILL_EXPORTS)
#define PIECEMILL_API __declspec(dllexport)
#elif defined(__GNUC__)
#define PIECEMILL_API __attribute__((visibility("default")))
#else
#define PIECEMILL_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct piecemill_tokenizer piecemill_tokenizer;
typedef struct piecemill_stream piecemill_stream;

/* Error codes. */
enum {
  PIECEMILL_BAD_INPUT = -1,     /* An argument, an option, a text or an id is invalid. */
  PIECEMILL_BAD_FILE = -2,      /* The file cannot be read, is invalid or was overwritten. */
  PIECEMILL_COMPILE_AGAIN = -3, /* The file's tables were built by an incompatible release. */
  PIECEMILL_NO_MEMORY = -4
};

/* An `error` buffer of this size holds any message. */
enum { PIECEMILL_ERROR_SIZE = 1024 };

/* For `bos` and `eos`. */
enum { PIECEMILL_AS_MODEL = 0, PIECEMILL_ALWAYS = 1, PIECEMILL_NEVER = 2 };
/* For `truncation_side` and `padding_side`, which may also be PIECEMILL_AS_MODEL. */
enum { PIECEMILL_RIGHT = 1, PIECEMILL_LEFT = 2 };
/* For `truncation`. */
enum { PIECEMILL_LONGEST_FIRST = 0, PIECEMILL_ONLY_FIRST = 1, PIECEMILL_ONLY_SECOND = 2 };

/* A field that is zero has the same default as in Python. A null pointer to the options selects
 * all the defaults. Initialize the options like this:
 *
 *   piecemill_options options = PIECEMILL_OPTIONS;
 *
 * Later releases only add fields at the end, and use `size` to see which a caller has. */
typedef struct piecemill_options {
  size_t size;

  /* Encoding. */
  size_t max_length;          /* The most ids in a row, with special tokens. 0 for no limit. */
  const int32_t* special_ids; /* The special tokens that are recognized in the text. */
  size_t special_count;
  int32_t parse_special;     /* Recognize all special tokens. By default they are plain text. */
  int32_t no_special_tokens; /* Leave out the tokens that the post-processor adds. */
  int32_t bos, eos;          /* Force the BOS or EOS token on or off. It is never added twice. */
  int32_t truncation;        /* Which text of a pair is truncated. */
  int32_t truncation_side;
  int32_t threads; /* The most threads that this call uses. 0 for one per available CPU. */

  /* Padding, only for `piecemill_encode_batch`. Rows are as wide as the longest, and at least
   * `pad_to`. */
  int32_t padding_side;
  size_t pad_to, pad_to_multiple_of;
  int32_t has_pad_id, pad_id; /* By default the model's pad token, else its EOS, else 0. */

  /* Decoding. */
  int32_t keep_special_tokens;
  int32_t skip_unknown_ids; /* By default an id that the vocabulary lacks is an error. */

  /* Any call that fails writes its message here, truncated to fit and null-terminated. Calls that
   * run at the same time each need a buffer of their own. */
  char* error;
  size_t error_size;
} piecemill_options;

#define PIECEMILL_OPTIONS \
  {sizeof(piecemill_options), 0, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, 0}

typedef struct piecemill_text {
  const char* utf8;
  size_t size;
} piecemill_text;

/* The output of a batch. Each array has room for `capacity` items, and `offsets` for twice that.
 * All but `input_ids` may be null. */
typedef struct piecemill_arrays {
  size_t item_size; /* 4 for int32_t, or 8 for int64_t. */
  size_t capacity;
  void *input_ids, *attention_mask, *token_type_ids, *offsets;
} piecemill_arrays;

/* Maps the file into memory, and returns 0. Replace an open file only with `mv` or `piecemill
 * compile`. If it is changed in place, as by `cp`, later calls that encode or decode return
 * PIECEMILL_BAD_FILE, and a call that is running at that moment may crash. */
PIECEMILL_API int piecemill_open(const char* path, piecemill_tokenizer** out);

/* As `piecemill_open`, with options for their `error` buffer. */
PIECEMILL_API int piecemill_open_with(const char* path, const piecemill_options* options,
                                      piecemill_tokenizer** out);

/* Frees the tokenizer, which no call may still be using. Its streams stay usable. Accepts null. */
PIECEMILL_API void piecemill_close(piecemill_tokenizer* tokenizer);

/* Returns the message of this thread's last error, which is valid until the thread's next error.
 * A task that moves between threads, such as a goroutine, could get another task's message, so it
 * must use the options' `error` buffer instead. */
PIECEMILL_API const char* piecemill_error(void);

/* Encodes one text, and returns the number of ids. */
PIECEMILL_API int64_t piecemill_encode(const piecemill_tokenizer* tokenizer, const char* utf8,
                                       size_t size, const piecemill_options* options, int32_t* ids,
                                       size_t capacity);

/* As `piecemill_encode`, for a text or a pair. `pair`, `type_ids` and `offsets` may be null.
 * `offsets` has room for twice `capacity`. It receives each token's start and end, as byte offsets
 * into the text that the token came from. Offsets lie on character boundaries, and both are 0 for
 * a token that the post-processor adds. */
PIECEMILL_API int64_t piecemill_encode_row(const piecemill_tokenizer* tokenizer,
                                           piecemill_text text, const piecemill_text* pair,
                                           const piecemill_options* options, int32_t* ids,
                                           int32_t* type_ids, int32_t* offsets, size_t capacity);

/* Encodes `rows` texts on several threads. If `pairs` is not null, it has each row's second text.
 * Returns the width that the rows are padded to. The arrays receive rows × width items, or are left
 * untouched if that exceeds their capacity. */
PIECEMILL_API int64_t piecemill_encode_batch(const piecemill_tokenizer* tokenizer,
                                             const piecemill_text* texts,
                                             const piecemill_text* pairs, size_t rows,
                                             const piecemill_options* options,
                                             const piecemill_arrays* out);

/* As `piecemill_encode_batch`, but the rows follow each other with no padding, and `attention_mask`
 * must be null. `bounds` receives `rows` + 1 numbers: row n is the items from bounds[n] up to
 * bounds[n + 1]. Returns the total number of ids. If that exceeds the arrays' capacity, only
 * `bounds` is written. */
PIECEMILL_API int64_t piecemill_encode_ragged(const piecemill_tokenizer* tokenizer,
                                              const piecemill_text* texts,
                                              const piecemill_text* pairs, size_t rows,
                                              const piecemill_options* options,
                                              const piecemill_arrays* out, int64_t* bounds);

/* Decodes ids, and returns the size of the text in bytes. The complete text is valid UTF-8, with
 * U+FFFD in place of broken characters. */
PIECEMILL_API int64_t piecemill_decode(const piecemill_tokenizer* tokenizer, const int32_t* ids,
                                       size_t count, const piecemill_options* options, char* utf8,
                                       size_t capacity);

/* Writes the bytes that a token adds in the middle of a text, as grammar engines need them. They
 * may be only part of a character. A special token gives its own text, such as "</s>", and an
 * unused id below the vocabulary's size gives no bytes. Returns the number of bytes. */
PIECEMILL_API int64_t piecemill_token_bytes(const piecemill_tokenizer* tokenizer, int32_t id,
                                            const piecemill_options* options, char* bytes,
                                            size_t capacity);

/* Starts to decode the ids that a model generates after a prompt, which may be empty. Joined
 * together, the texts from all steps and the flush equal the text that `piecemill_decode` gives
 * after the prompt's own. The decoding options given here apply to the whole stream. Any thread may
 * use a stream, but only one at a time. Returns 0. */
PIECEMILL_API int piecemill_stream_open(const piecemill_tokenizer* tokenizer, const int32_t* prompt,
                                        size_t count, const piecemill_options* options,
                                        piecemill_stream** out);

/* Feeds the next ids to the stream, points `utf8` at the new text that later ids cannot change, and
 * returns its size in bytes. The text is whole characters, and is valid until the stream's next
 * call. If any id is unknown, the stream stays as it was. Of the options, only `error` is used. */
PIECEMILL_API int64_t piecemill_stream_step(piecemill_stream* stream, const int32_t* ids,
                                            size_t count, const piecemill_options* options,
                                            const char** utf8);

/* As `piecemill_stream_step`, for the text that was held back. Call it after the last id. */
PIECEMILL_API int64_t piecemill_stream_flush(piecemill_stream* stream,
                                             const piecemill_options* options, const char** utf8);

/* Frees the stream. Accepts null. */
PIECEMILL_API void piecemill_stream_close(piecemill_stream* stream);

/* The properties of `piecemill_get`. */
enum {
  PIECEMILL_VOCAB_SIZE = 0, /* One more than the highest id. */
  PIECEMILL_BOS_ID = 1,
  PIECEMILL_EOS_ID = 2,
  PIECEMILL_PAD_ID = 3,
  PIECEMILL_UNK_ID = 4,
  PIECEMILL_MODEL_MAX_LENGTH = 5, /* The model's limit, to pass as `max_length`. */
  PIECEMILL_TAKES_TYPE_IDS = 6    /* 1 if the model has the input `token_type_ids`, else 0. */
};

/* Returns 1 and sets `value`, or returns 0 if the model has no such token or limit. */
PIECEMILL_API int piecemill_get(const piecemill_tokenizer* tokenizer, int property, int64_t* value);

/* As `piecemill_get`, with options for their `error` buffer. */
PIECEMILL_API int piecemill_get_with(const piecemill_tokenizer* tokenizer, int property,
                                     const piecemill_options* options, int64_t* value);

#ifdef __cplusplus
}
#endif

#endif
