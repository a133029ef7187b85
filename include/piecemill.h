/* piecemill's C library: encodes and decodes with a file that `piecemill compile` has written.
 *
 * - A negative result is an error. Its message goes to the `error` buffer of the call's options,
 *   and `piecemill_error` gives it too.
 * - Callers own all buffers, except for the text that a stream returns.
 * - A call for one text returns the size of its whole result and writes no more than `capacity` of
 *   it, so a larger result means: call again with that much room. With a capacity of 0, the buffers
 *   may be null.
 * - Texts are UTF-8 with a size in bytes. They need no closing zero, and results get none.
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

/* The errors. */
enum {
  PIECEMILL_BAD_INPUT = -1,     /* An argument, an option, a text or an id. */
  PIECEMILL_BAD_FILE = -2,      /* It is unreadable, damaged, of another kind or overwritten. */
  PIECEMILL_COMPILE_AGAIN = -3, /* The file is sound, but its tables are another release's. */
  PIECEMILL_NO_MEMORY = -4
};

/* An `error` buffer of this size holds any message. */
enum { PIECEMILL_ERROR_SIZE = 1024 };

/* For `bos` and `eos`. */
enum { PIECEMILL_AS_MODEL = 0, PIECEMILL_ALWAYS = 1, PIECEMILL_NEVER = 2 };
/* For the two sides, which may also be PIECEMILL_AS_MODEL. */
enum { PIECEMILL_RIGHT = 1, PIECEMILL_LEFT = 2 };
/* For `truncation`. */
enum { PIECEMILL_LONGEST_FIRST = 0, PIECEMILL_ONLY_FIRST = 1, PIECEMILL_ONLY_SECOND = 2 };

/* In every field, zero is Python's default, and null options are all defaults. Start from
 *
 *   piecemill_options options = PIECEMILL_OPTIONS;
 *
 * Later releases only add fields at the end, and `size` tells them which ones a caller has. */
typedef struct piecemill_options {
  size_t size;

  /* Encoding. */
  size_t max_length;          /* Cut to this many ids, special tokens included. 0 for no limit. */
  const int32_t* special_ids; /* Read only these special tokens in the text... */
  size_t special_count;
  int32_t parse_special;     /* ...or all of them. By default they stay plain text. */
  int32_t no_special_tokens; /* Leave out the model's template. */
  int32_t bos, eos;          /* Force one end on or off, never doubling it. */
  int32_t truncation;        /* Which text of a pair is cut. */
  int32_t truncation_side;
  int32_t threads; /* The most that this call uses. 0 for the CPUs of the process. */

  /* Padding, only for `piecemill_encode_batch`. Rows are as wide as the longest, and at least
   * `pad_to`. */
  int32_t padding_side;
  size_t pad_to, pad_to_multiple_of;
  int32_t has_pad_id, pad_id; /* By default the model's pad token, else its EOS, else 0. */

  /* Decoding. */
  int32_t keep_special_tokens;
  int32_t skip_unknown_ids; /* By default an id that the vocabulary lacks is an error. */

  /* For every call. One that fails writes its message here, cut to fit and ending in a zero. Calls
   * that run at the same time each need a buffer of their own. */
  char* error;
  size_t error_size;
} piecemill_options;

#define PIECEMILL_OPTIONS \
  {sizeof(piecemill_options), 0, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, NULL, 0}

typedef struct piecemill_text {
  const char* utf8;
  size_t size;
} piecemill_text;

/* Where a batch goes. Each array has room for `capacity` items, and `offsets` for twice that.
 * All but `input_ids` may be null. */
typedef struct piecemill_arrays {
  size_t item_size; /* 4 for int32_t, or 8 for int64_t. */
  size_t capacity;
  void *input_ids, *attention_mask, *token_type_ids, *offsets;
} piecemill_arrays;

/* Maps the file. Replace it only with `mv` or `piecemill compile`: once it is changed in place, as
 * by `cp`, calls that encode or decode return PIECEMILL_BAD_FILE, and one that is running just then
 * may crash. Returns 0. */
PIECEMILL_API int piecemill_open(const char* path, piecemill_tokenizer** out);

/* As `piecemill_open`, with options for their `error` buffer. */
PIECEMILL_API int piecemill_open_with(const char* path, const piecemill_options* options,
                                      piecemill_tokenizer** out);

/* No call may be using the tokenizer, but its streams stay usable. Null is allowed. */
PIECEMILL_API void piecemill_close(piecemill_tokenizer* tokenizer);

/* The message of this thread's last error. It lasts until the thread's next one. Where tasks move
 * between threads, as goroutines do, it may be another task's: use the options' `error` there. */
PIECEMILL_API const char* piecemill_error(void);

/* Returns the number of ids. */
PIECEMILL_API int64_t piecemill_encode(const piecemill_tokenizer* tokenizer, const char* utf8,
                                       size_t size, const piecemill_options* options, int32_t* ids,
                                       size_t capacity);

/* As `piecemill_encode`, for a text or a pair. `pair`, `type_ids` and `offsets` may be null.
 * `offsets` has room for twice `capacity`, and gets each id's start and end in bytes of its own
 * text: whole characters, and 0 and 0 for the template's ids. */
PIECEMILL_API int64_t piecemill_encode_row(const piecemill_tokenizer* tokenizer,
                                           piecemill_text text, const piecemill_text* pair,
                                           const piecemill_options* options, int32_t* ids,
                                           int32_t* type_ids, int32_t* offsets, size_t capacity);

/* Encodes `rows` texts, or pairs unless `pairs` is null, on several threads. Returns the width that
 * they are padded to. The arrays get rows × width items, or nothing if that is past their capacity.
 */
PIECEMILL_API int64_t piecemill_encode_batch(const piecemill_tokenizer* tokenizer,
                                             const piecemill_text* texts,
                                             const piecemill_text* pairs, size_t rows,
                                             const piecemill_options* options,
                                             const piecemill_arrays* out);

/* As `piecemill_encode_batch`, but the rows follow each other with no padding, and `attention_mask`
 * must be null. `bounds` gets `rows` + 1 numbers: row n is the items from bounds[n] up to
 * bounds[n + 1]. Returns the number of ids. The arrays get nothing if that is past their capacity.
 */
PIECEMILL_API int64_t piecemill_encode_ragged(const piecemill_tokenizer* tokenizer,
                                              const piecemill_text* texts,
                                              const piecemill_text* pairs, size_t rows,
                                              const piecemill_options* options,
                                              const piecemill_arrays* out, int64_t* bounds);

/* Returns the number of bytes. The whole text is valid UTF-8, with U+FFFD for broken characters. */
PIECEMILL_API int64_t piecemill_decode(const piecemill_tokenizer* tokenizer, const int32_t* ids,
                                       size_t count, const piecemill_options* options, char* utf8,
                                       size_t capacity);

/* The bytes that a token adds in the middle of a text, as grammar engines need them. They may be
 * part of a character. A special token has its spelling, and an unused id below the vocabulary's
 * size has no bytes. Returns the number of bytes. */
PIECEMILL_API int64_t piecemill_token_bytes(const piecemill_tokenizer* tokenizer, int32_t id,
                                            const piecemill_options* options, char* bytes,
                                            size_t capacity);

/* Starts to decode the ids that a model generates after a prompt, which may be empty. The texts of
 * the stream's steps and its flush, joined, are what `piecemill_decode` adds after the prompt. The
 * decoding options given here hold for the whole stream. One call at a time may use a stream, from
 * any thread. Returns 0. */
PIECEMILL_API int piecemill_stream_open(const piecemill_tokenizer* tokenizer, const int32_t* prompt,
                                        size_t count, const piecemill_options* options,
                                        piecemill_stream** out);

/* Takes the next ids, points `utf8` at the text that is now certain, and returns its number of
 * bytes. The text is whole characters, and lasts until the stream's next call. A step that refuses
 * an id has taken none of its ids. The options are only for their `error` buffer. */
PIECEMILL_API int64_t piecemill_stream_step(piecemill_stream* stream, const int32_t* ids,
                                            size_t count, const piecemill_options* options,
                                            const char** utf8);

/* As a step, for the text that was held back. Call it once the last id is in. */
PIECEMILL_API int64_t piecemill_stream_flush(piecemill_stream* stream,
                                             const piecemill_options* options, const char** utf8);

/* Null is allowed. */
PIECEMILL_API void piecemill_stream_close(piecemill_stream* stream);

/* What `piecemill_get` can be asked. */
enum {
  PIECEMILL_VOCAB_SIZE = 0, /* One more than the highest id. */
  PIECEMILL_BOS_ID = 1,
  PIECEMILL_EOS_ID = 2,
  PIECEMILL_PAD_ID = 3,
  PIECEMILL_UNK_ID = 4,
  PIECEMILL_MODEL_MAX_LENGTH = 5, /* The model's limit, to pass as `max_length`. */
  PIECEMILL_TAKES_TYPE_IDS = 6    /* 1 if the model has the input `token_type_ids`, else 0. */
};

/* Returns 1 and sets `value`, or returns 0 if the model has no such role or limit. */
PIECEMILL_API int piecemill_get(const piecemill_tokenizer* tokenizer, int property, int64_t* value);

/* As `piecemill_get`, with options for their `error` buffer. */
PIECEMILL_API int piecemill_get_with(const piecemill_tokenizer* tokenizer, int property,
                                     const piecemill_options* options, int64_t* value);

#ifdef __cplusplus
}
#endif

#endif
