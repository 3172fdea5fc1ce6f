#include "plan/pipeline/lag.h"

void carry_over(Lag *lag, Value *value) {
  if (!value || !is_inside(defining_region(value), lag->loop) ||
      copy_of(&lag->inside, value) != value)
    return;
  Builder before = builder_before(lag->kernel, lag->loop);
  if (made_by(value, OP_ALLOCATE)) {
    move_node(&before, value->node);
  } else if (made_by(value, OP_CONST) || (value->node && has_trait(value->node, VIEW))) {
    for (int i = 0; i < value->node->operands.count; i++) carry_over(lag, operand(value->node, i));
    clone_node(&lag->next_trip, value->node, &lag->inside);
    clone_node(&lag->beyond, value->node, &lag->after);
  } else {
    // Not undefined, though nothing reads it: ptxas would then let no two products overlap.
    Value *state = add_loop_state(lag->kernel, lag->loop, build_bits(&before, value->type, 0));
    set_copy(lag->kernel, &lag->inside, value, state);
    set_copy(lag->kernel, &lag->after, value, set_next_state(state, value));
  }
}
