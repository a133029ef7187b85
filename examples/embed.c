/* Makes an embedding model's input from some texts, and decodes the first row again.
 *
 *   piecemill compile -m sentence-transformers/all-MiniLM-L6-v2 -o minilm.mill
 *   cc embed.c $(pkg-config --cflags --libs piecemill) -o embed
 *   ./embed minilm.mill "Hello world" "A second, longer text"
 */
#include <piecemill.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 32, MOST_IDS = 128 };

static int64_t check(int64_t result) {
  if (result >= 0) return result;
  fprintf(stderr, "%s\n", piecemill_error());
  exit(1);
}

int main(int argc, char** argv) {
  const int rows = argc - 2;
  if (rows < 1 || rows > MOST_ROWS) {
    fprintf(stderr, "usage: embed MODEL.mill TEXT...  (up to %d texts)\n", MOST_ROWS);
    return 2;
  }
  piecemill_tokenizer* tok;
  check(piecemill_open(argv[1], &tok));

  piecemill_text texts[MOST_ROWS];
  for (int row = 0; row < rows; row++)
    texts[row] = (piecemill_text){argv[row + 2], strlen(argv[row + 2])};
  piecemill_options options = PIECEMILL_OPTIONS;
  options.max_length = MOST_IDS;
  static int32_t ids[MOST_ROWS * MOST_IDS], mask[MOST_ROWS * MOST_IDS];
  const piecemill_arrays out = {.item_size = sizeof *ids,
                                .capacity = MOST_ROWS * MOST_IDS,
                                .input_ids = ids,
                                .attention_mask = mask};
  const int64_t width = check(piecemill_encode_batch(tok, texts, NULL, rows, &options, &out));
  for (int64_t at = 0; at < rows * width; at++)
    printf("%d%c", ids[at], (at + 1) % width ? ' ' : '\n');

  /* A call with a capacity of 0 returns the size that the buffer must have. */
  const int64_t size = check(piecemill_decode(tok, ids, width, NULL, NULL, 0));
  char* text = calloc(size + 1, 1);
  if (text == NULL) return 1;
  check(piecemill_decode(tok, ids, width, NULL, text, size));
  puts(text);

  free(text);
  piecemill_close(tok);
  return 0;
}
