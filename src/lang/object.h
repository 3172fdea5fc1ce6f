// object.h: the values that a kernel's expressions have while it is compiled.
//
// An object never changes once made, so control flow can compare and merge them freely. Whatever
// has parts (tuple, list, slice, dict, method, record) keeps them in `items`, and run-time values
// occur only as tensors at the leaves.
#ifndef KILN_LANG_OBJECT_H
#define KILN_LANG_OBJECT_H

#include "ir/ir.h"

typedef struct KilnScope Evaluator;
typedef struct KilnHandle Object;
typedef struct Builtin Builtin;
typedef struct Function Function;
typedef struct Module Module;
typedef struct BigInteger BigInteger;
typedef __int128 Wide;
typedef LIST(Object *) Objects;

typedef enum {
  OBJECT_NONE,
  OBJECT_BOOL,     // integer
  OBJECT_INTEGER,  // integer, big
  OBJECT_FLOAT,    // real
  OBJECT_STRING,   // string
  OBJECT_TUPLE,    // items; names if it is a named tuple
  OBJECT_LIST,     // items
  OBJECT_SLICE,    // items: start, stop and step, each of which may be None
  OBJECT_DICT,     // names, items
  OBJECT_TYPE,     // type (NULL for void), layout, is_const: a dtype, pointer type or block type
  OBJECT_TENSOR,   // value, type, layout, is_const; inside a record the value may be a buffer
  OBJECT_FUNCTION, // function
  OBJECT_BUILTIN,  // builtin, module
  OBJECT_METHOD,   // items: a callable, and the value that it takes first
  OBJECT_MODULE,   // module
  OBJECT_HOST,     // host
  OBJECT_RECORD,   // record_class, names, items
} ObjectKind;

// A kind of record. Its fields are its attributes, and `members` add methods and properties, which
// take the record first. The members `__getitem__`, `__call__`, `__eq__`, `__repr__` and `__add__`
// (and so on) have their meaning in Python; by default records are equal if their fields are.
typedef struct {
  const char *name;  // that of its constructor or class, for messages and isinstance
  const char *bases; // further names that isinstance accepts, between spaces; may be NULL
  const Builtin *members;
  int member_count;
} RecordClass;

struct KilnHandle {
  ObjectKind kind;
  int count;       // of `items`
  int size, depth; // of all that is nested in it
  bool is_dynamic; // it is or holds a tensor
  Object *const *items;
  const char *const *names;
  Object *user_class; // of a named tuple or record whose class a program defined
  union {
    struct {
      Wide integer;          // the nearest that fits,
      const BigInteger *big; // and the true value if that is not it
    };
    double real;
    const char *string;
    struct {
      Value *value;
      const Type *type;
      Object *layout; // Gluon's named layout; NULL in plain Triton and for scalars
      bool is_const;  // a pointer that may not be stored through
    };
    Function *function;
    struct {
      const Builtin *builtin;
      Module *module;
    };
    struct {
      void *host;
      const char *host_class;
    };
    const RecordClass *record_class;
  };
};

// The last two arguments of functions that take objects.
#define OBJECTS(...) COUNT_OF(((Object *[]){__VA_ARGS__})), ((Object *[]){__VA_ARGS__})

// Constructors copy `items`; strings and `names` must live as long as the evaluator.
Object *none_object(Evaluator *ev);
Object *bool_object(Evaluator *ev, bool truth);
Object *integer_object(Evaluator *ev, Wide integer);
Object *float_object(Evaluator *ev, double real);
Object *string_object(Evaluator *ev, const char *string);
Object *tuple_object(Evaluator *ev, int count, Object *const *items);
Object *list_object(Evaluator *ev, int count, Object *const *items);
Object *integers_object(Evaluator *ev, int count, const int *integers); // a tuple
Object *slice_object(Evaluator *ev, Object *start, Object *stop, Object *step);
Object *dict_object(Evaluator *ev, const char *const *names, int count, Object *const *items);
Object *method_object(Evaluator *ev, Object *callable, Object *self);
Object *record_object(Evaluator *ev, const RecordClass *record_class, const char *const *names,
                      int count, Object *const *items);
Object *dtype_object(Evaluator *ev, Scalar element);
// `like` (may be NULL) is a tensor or type whose `is_const` the result takes if it is a pointer,
// and whose named layout it takes if the IR layouts are the same.
Object *type_object(Evaluator *ev, const Type *type, const Object *like);
Object *tensor_object(Evaluator *ev, Value *value, const Object *like);
// Copies, of a tensor or type and of anything with items.
Object *with_named_layout(Evaluator *ev, const Object *object, Object *layout);
Object *with_const(Evaluator *ev, const Object *object, bool is_const);
Object *with_items(Evaluator *ev, const Object *object, Object *const *items);
Object *with_item(Evaluator *ev, const Object *object, int index, Object *item);

static inline bool is_none(const Object *o) { return o->kind == OBJECT_NONE; }
static inline bool is_tensor(const Object *o) { return o->kind == OBJECT_TENSOR; }
static inline bool is_whole_number(const Object *o) {
  return o->kind == OBJECT_BOOL || o->kind == OBJECT_INTEGER;
}
static inline bool is_number(const Object *o) {
  return is_whole_number(o) || o->kind == OBJECT_FLOAT;
}
static inline bool is_sequence(const Object *o) {
  return o->kind == OBJECT_TUPLE || o->kind == OBJECT_LIST;
}
static inline bool is_record(const Object *o, const RecordClass *record_class) {
  return o->kind == OBJECT_RECORD && o->record_class == record_class;
}

// The item of a record, dict or named tuple that has this name, or NULL.
Object *field_of(const Object *object, const char *name);
// The nearest double to any number.
double real_of(const Object *number);
// Python's ==, for compile-time values; tensors are equal if they are the same IR value.
bool objects_equal(Evaluator *ev, Object *a, Object *b);
// Python's bool(); fails for a tensor.
bool truth_of(Evaluator *ev, Object *object);
const char *class_name_of(const Object *object); // "int", "tensor", "BlockedLayout"
const char *object_str(Evaluator *ev, Object *object);
const char *object_repr(Evaluator *ev, Object *object);

// Appends the IR values at the leaves, in order.
void flatten_object(Evaluator *ev, const Object *object, Values *values);
// An object like `pattern` with the next values at its leaves; advances `*values` past them.
Object *rebuild_object(Evaluator *ev, Object *pattern, Value *const **values);

#endif
