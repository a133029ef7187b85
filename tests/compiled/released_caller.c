/* Uses every call of the header of release 0.2.0, and nothing newer. Never change it. */
#include <piecemill.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv) {
  /* A library that took what follows the options for newer fields would write to a wild address. */
  struct {
    piecemill_options options;
    unsigned char after[64];
  } given = {PIECEMILL_OPTIONS, {0}};
  piecemill_options* const options = &given.options;
  memset(given.after, 0xA5, sizeof given.after);
  options->max_length = 5;
  options->keep_special_tokens = 1;

  piecemill_tokenizer* tok;
  if (argc != 2 || piecemill_open(argv[1], &tok) != 0) return 1;
  const piecemill_text texts[] = {{"High tide", 9}, {"and then low tide", 17}};
  int32_t ids[10], types[10];
  const piecemill_arrays arrays = {sizeof *ids, 10, ids, NULL, NULL, NULL};
  char text[64];
  int64_t value = 0;

  printf("%d ", (int)piecemill_encode(tok, texts[0].utf8, texts[0].size, options, ids, 10));
  printf("%d ", (int)piecemill_encode_row(tok, texts[0], &texts[1], options, ids, types, NULL, 10));
  printf("%d ", (int)piecemill_encode_batch(tok, texts, NULL, 2, options, &arrays));
  printf("%d ", piecemill_get(tok, PIECEMILL_VOCAB_SIZE, &value));
  printf("%d\n", (int)value);
  printf("%.*s\n", (int)piecemill_decode(tok, ids, 10, options, text, sizeof text), text);
  printf("%d ", (int)piecemill_encode(tok, "\xff", 1, options, ids, 10));
  puts(piecemill_error());
  piecemill_close(tok);
  return 0;
}
