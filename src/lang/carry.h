// carry.h: the values that a run-time loop carries from one round to the next.
//
// The body is built on a guess: that the variables which it assigns by name keep their form, and
// that no other changes. Where the end of the body proves that wrong, the guess is widened and the
// body built again. Each correction gives up a constant or a variable, so this ends.
#ifndef KILN_LANG_CARRY_H
#define KILN_LANG_CARRY_H

#include "lang/evaluator.h"

typedef enum { ROUND_TEST, ROUND_BODY } RoundPart;

typedef struct {
  Value *initial, *next;
  Value *within[2]; // its argument in each part of a round
  Value *last;      // after the loop
} Carry;

typedef struct {
  State entry;      // before the loop
  bool *is_carried; // by slot of `entry`
  int target_slot;  // of a `for` loop's variable, which may change its type; or -1
  // The rest belongs to one attempt.
  Node *node;
  Region *parts[2];
  State start, end;    // of the body
  LIST(Carry) carries; // first the carried variables' leaves, in order
  int flow_carry;      // the first of those that `break` and `return` need, or -1
} Loop;

Loop plan_loop(Evaluator *ev, const Ast *statement);
// Makes a WHILE node with two empty regions, which `finish_loop` completes.
void begin_attempt(Evaluator *ev, Loop *loop);
// Makes the frame's carried variables of the part's arguments.
void enter_round(Evaluator *ev, Loop *loop, RoundPart part);
// Returns its index.
int add_carry(Evaluator *ev, Loop *loop, Value *initial);
// Notes each carry's next value, or else corrects the guess, drops the node and returns false.
// The builder must be outside the loop, and the frame's state that of the body's end.
bool settle_carries(Evaluator *ev, Loop *loop);
// In the test: did the last round end without `break` or `return`?
Value *loop_goes_on(Evaluator *ev, const Loop *loop);
// Ends a WHILE that runs while `condition`, a value of its test, holds.
void finish_while(Evaluator *ev, Loop *loop, Value *condition);
// Makes it a FOR instead, whose index is the carry `counter`.
void finish_for(Evaluator *ev, Loop *loop, int counter, Value *stop, Value *step);

#endif
