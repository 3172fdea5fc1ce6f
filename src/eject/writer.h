// writer.h: what the files of `eject` share.
//
// The writer is the front end's inverse. It leaves unsaid what the front end infers (the layouts of
// results, broadcasts, the types of numbers), and so must predict that: where it cannot, it says
// it.
#ifndef KILN_EJECT_WRITER_H
#define KILN_EJECT_WRITER_H

#include "base/bits.h"
#include "ir/build.h"

typedef struct LayoutName LayoutName;
typedef struct Variable Variable;
typedef LIST(const char *) Words;

// How tightly an expression binds.
typedef enum {
  BINDS_COMPARISON,
  BINDS_BITS,
  BINDS_SUM,
  BINDS_PRODUCT,
  BINDS_SIGN,
  BINDS_ALL
} Binding;

typedef struct {
  const char *text;
  Binding binding;
  const LayoutName *layout; // by which the front end is sure to know the tile; may be NULL
} Phrase;

// What the writer knows of a value.
typedef struct {
  int uses;         // as written: an operand of a view counts once for each use of that
  const Node *user; // if it has one use
  int last_use;     // a position
  const char *role; // a name for it, if its author gave none
  const LayoutName *wanted;
  Phrase phrase;       // once a variable holds it,
  const char *carrier; // and that variable: `a` for `a.shape[0]`
} ValueNote;

typedef struct {
  bool is_inlined; // it is written where it is used, and has no statement
  int start, end;  // positions; those of its regions' nodes lie between
} NodeNote;

// The function being written.
typedef struct Routine {
  const Region *body;
  Text text;
  int depth;
  Words captures; // the variables of outer functions that it reads
  struct Routine *outer;
} Routine;

typedef enum {
  IMPORT_TL,
  IMPORT_HOPPER,
  IMPORT_AMPERE,
  IMPORT_BLACKWELL,
  IMPORT_COPY,
  IMPORT_MBARRIER,
  IMPORT_TMA,
  IMPORT_COUNT
} Import;

typedef struct {
  Context *ctx;
  Kernel *kernel;
  ValueNote *values;
  NodeNote *nodes;
  Routine *routine;
  const Region *region; // being written
  Map variables;
  LIST(LayoutName *) layouts;
  Map layout_names, shared_names, routine_names;
  Text constants, routines; // the parts of the module before the kernel
  bool imports[IMPORT_COUNT];
} Writer;

#define FORMAT(w, ...) format_string((w)->ctx, __VA_ARGS__)

static inline ValueNote *note_of(const Writer *w, const Value *v) { return &w->values[v->id]; }

// eject.c

const char *imported(Writer *w, Import module); // its name
_Noreturn void cannot_eject(Writer *w, const Node *node, const char *what);

// prepare.c: puts into ops what the kernel keeps elsewhere.

void prepare_for_gluon(Kernel *kernel);

// placement.c

// Fills in the notes.
void place_nodes(Writer *w);
// Costs no instruction, and so is written again at each use.
bool is_view(const Kernel *kernel, const Node *node);
bool is_signature_hint(const Kernel *kernel, const Node *node);
// The extent of 1 that a RESHAPE adds to a tile, or -1 if it does something else.
int added_axis(const Node *node);

// layouts.c

// Chooses names from which the front end infers the rest: fills in `wanted`.
void plan_layout_names(Writer *w);
const LayoutName *layout_name_for(Writer *w, const Value *tile);
bool name_fits(const LayoutName *name, const Type *tile);
// The names that the front end gives a tile that loses or gains an axis. Each takes NULL.
const LayoutName *name_without_axis(Writer *w, const LayoutName *name, int axis);
const LayoutName *name_with_axis(const LayoutName *name, int axis);
const char *layout_source(Writer *w, const LayoutName *name);
const char *shared_layout_source(Writer *w, const Node *node, const Type *buffer);

// variables.c

// A name that no variable has had or will have.
const char *reserve_name(Writer *w, const char *wish);
void suggest_roles(Writer *w);
// A variable of the current region for the value, which is assigned at this position.
const char *hold(Writer *w, const Value *value, int position);
// Makes the variable of `earlier` hold `value`, and belong to the region `scope`.
void pass_variable(Writer *w, const Value *earlier, const Value *value, const Region *scope);
Phrase read_variable(Writer *w, const Value *value);

// text.c

const char *list_source(Writer *w, int count, const int *numbers);
const char *shape_source(Writer *w, const Type *type);
const char *words_source(Writer *w, Words words); // between commas
const char *string_source(Writer *w, const char *string);
const char *dtype_source(Writer *w, const Type *type);
bool mentions(const char *source, const char *name);
// Breaks it inside brackets if it is too long.
void put_wrapped(Text *out, int depth, const char *line);

// operands.c

// A tensor of exactly the value's type.
Phrase phrase_of(Writer *w, const Value *value);
const char *operand_source(Writer *w, const Node *node, int index); // "None" for an absent one
// For where a number does as well as a scalar of its natural type; and of any type.
const char *natural_source(Writer *w, const Value *value);
const char *number_source(Writer *w, const Value *value);
const char *bound(Writer *w, Phrase phrase, Binding at_least);
Phrase converted(Writer *w, Phrase tile, const Value *like);

typedef enum {
  NUMBERS_ADAPT = 1 << 0,  // a number takes the type of the tensor beside it
  FIRST_IS_WHOLE = 1 << 1, // the first operand may not be broadcast
} Leeway;

// Operands that the front end broadcasts together, in its order; NULL ones are skipped. Returns the
// layout name of their result.
const LayoutName *phrase_together(Writer *w, int count, Value *const *values, unsigned leeway,
                                  Phrase *phrases);

// tensor_memory.c: NULL for a node that has nothing to do with it.

const char *tensor_memory_source(Writer *w, const Node *node);

// arithmetic.c, shapes.c and accesses.c: the call or expression for a node; no text if it is not
// theirs.

Phrase arithmetic_phrase(Writer *w, const Node *node);
Phrase shape_phrase(Writer *w, const Node *node);
Phrase access_phrase(Writer *w, const Node *node);
// The layout that the front end gives to what shape_phrase writes; NULL if that is the result's.
const Layout *inferred_layout(Writer *w, const Node *node);

// statements.c

Phrase node_phrase(Writer *w, const Node *node);
void write_statements(Writer *w, const Region *body);
// The region of a reduction, scan or map, as a function.
const char *function_source(Writer *w, const Region *body);

#endif
