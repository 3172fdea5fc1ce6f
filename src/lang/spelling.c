// spelling.c: finds the name that a misspelt one may have meant.
#include <ctype.h>
#include <string.h>

#include "base/bits.h"
#include "lang/evaluator.h"

enum { LONGEST_NAME = 48, LETTERS_FOR_AN_EDIT = 3, MOST_EDITS = 2 };

// The insertions, deletions, changes and swaps of neighbours that turn one into the other.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
  int cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  for (int i = 0; i <= a_length; i++)
    for (int j = 0; j <= b_length; j++) {
      cost[i][j] = max_int(i, j);
      if (!i || !j) continue;
      bool differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
      cost[i][j] =
          min_int(cost[i - 1][j - 1] + differs, min_int(cost[i - 1][j], cost[i][j - 1]) + 1);
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = min_int(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  return cost[a_length][b_length];
}

void consider_name(Guess *guess, const char *name, size_t length) {
  int wanted_length = (int)strlen(guess->wanted);
  if (length > LONGEST_NAME || wanted_length > LONGEST_NAME || *name == '_') return;
  int distance = edit_distance(guess->wanted, wanted_length, name, (int)length);
  if (distance > min_int(wanted_length / LETTERS_FOR_AN_EDIT, MOST_EDITS)) return;
  if (!guess->best || distance < guess->distance)
    *guess = (Guess){guess->wanted, name, (int)length, distance};
}

const char *spelling_hint(Evaluator *ev, const Guess *guess) {
  if (!guess->best) return "";
  return format_string(ev->ctx, "\nhint: did you mean '%.*s'?", guess->length, guess->best);
}
