// roles.h: how values reach the roles that run on warps of their own.
//
// Outside ROLES those warps run nothing of the kernel but its cluster barriers. They work out again
// what is cheap, and find the rest in a mailbox in shared memory: one word that says which node is
// next, unless the kernel has no choice, and one word for each value.
#ifndef KILN_IR_ROLES_H
#define KILN_IR_ROLES_H

#include "ir/ir.h"

enum { MAILBOX_WORD_BYTES = 8 };

// The outer values that roles 1 and up use. The kernel's parameters are in neither list.
typedef struct {
  LIST(Node *) recomputed; // operands first
  Values mailed;
} Captures;

Captures find_captures(Kernel *kernel, const Node *roles);
bool needs_every_warp(const Kernel *kernel, const Node *node); // a ROLES or a cluster barrier
// Is it the kernel's only ROLES, and does each node that needs every warp run exactly once?
bool roles_run_once(const Kernel *kernel, const Node *roles);
int mailbox_bytes(Kernel *kernel, const Node *roles);

#endif
