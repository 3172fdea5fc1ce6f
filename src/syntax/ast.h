// ast.h: the syntax tree of Python source.
//
// It has the shape of CPython's `ast` module, with one node type. Each kind names the member of the
// union that it uses; `x?` may be NULL. Names and strings are UTF-8 and end in a zero byte. No tree
// is deeper than MAX_AST_DEPTH, so it is safe to walk by recursion.
#ifndef KILN_SYNTAX_AST_H
#define KILN_SYNTAX_AST_H

#include "base/list.h"

enum { MAX_AST_DEPTH = 600, MAX_SOURCE_BYTES = 4 << 20 };

// id, CPython's name for it, what to call it in a message
// clang-format off
#define KILN_AST_KINDS(X) \
  X(NONE,           "None",           "None") \
  X(TRUE,           "True",           "True") \
  X(FALSE,          "False",          "False") \
  X(ELLIPSIS,       "Ellipsis",       "an ellipsis") \
  X(INTEGER,        "Integer",        "a literal")                  /* integer */ \
  X(FLOAT,          "Float",          "a literal")                  /* real */ \
  X(IMAGINARY,      "Imaginary",      "a complex number")           /* real */ \
  X(STRING,         "String",         "a literal")                  /* string */ \
  X(BYTES,          "Bytes",          "a bytes literal")            /* string */ \
  X(FSTRING,        "JoinedStr",      "an f-string")                /* items: STRING, FORMATTED */ \
  X(FORMATTED,      "FormattedValue", "an f-string")                /* formatted */ \
  X(NAME,           "Name",           "a name")                     /* name */ \
  X(ATTRIBUTE,      "Attribute",      "an attribute")               /* attribute */ \
  X(SUBSCRIPT,      "Subscript",      "a subscript")                /* subscript */ \
  X(SLICE,          "Slice",          "a slice")                    /* slice */ \
  X(CALL,           "Call",           "a call")                     /* call */ \
  X(KEYWORD,        "keyword",        "a keyword argument")         /* keyword */ \
  X(STARRED,        "Starred",        "a starred expression")       /* value */ \
  X(UNARY,          "UnaryOp",        "an expression")              /* unary */ \
  X(BINARY,         "BinOp",          "an expression")              /* binary */ \
  X(AND,            "And",            "an expression")              /* items: two or more */ \
  X(OR,             "Or",             "an expression")              /* items: two or more */ \
  X(COMPARE,        "Compare",        "a comparison")               /* compare */ \
  X(CONDITIONAL,    "IfExp",          "a conditional expression")   /* conditional */ \
  X(NAMED,          "NamedExpr",      "an assignment expression")   /* assign: target, value */ \
  X(LAMBDA,         "Lambda",         "a lambda")                   /* function */ \
  X(TUPLE,          "Tuple",          "a tuple")                    /* items */ \
  X(LIST,           "List",           "a list")                     /* items */ \
  X(SET,            "Set",            "a set")                      /* items */ \
  X(DICT,           "Dict",           "a dict")                     /* dict */ \
  X(LIST_COMPREHENSION, "ListComp",   "a list comprehension")       /* comprehension */ \
  X(SET_COMPREHENSION,  "SetComp",    "a set comprehension")        /* comprehension */ \
  X(DICT_COMPREHENSION, "DictComp",   "a dict comprehension")       /* comprehension */ \
  X(GENERATOR,      "GeneratorExp",   "a generator expression")     /* comprehension */ \
  X(CLAUSE,         "comprehension",  "a comprehension")            /* clause */ \
  X(AWAIT,          "Await",          "'await'")                    /* value */ \
  X(YIELD,          "Yield",          "'yield'")                    /* value? */ \
  X(YIELD_FROM,     "YieldFrom",      "'yield from'")               /* value */ \
  \
  X(MODULE,         "Module",         "a module")                   /* items */ \
  X(EXPRESSION,     "Expr",           "an expression")              /* value */ \
  X(ASSIGN,         "Assign",         "an assignment")              /* assign: targets, value */ \
  X(AUGMENTED,      "AugAssign",      "an assignment")              /* assign: target, op, value */ \
  X(ANNOTATED,      "AnnAssign",      "an assignment") /* assign: target, annotation, value? */ \
  X(RETURN,         "Return",         "'return'")                   /* value? */ \
  X(PASS,           "Pass",           "'pass'") \
  X(BREAK,          "Break",          "'break'") \
  X(CONTINUE,       "Continue",       "'continue'") \
  X(IF,             "If",             "'if'")         /* branch; `elif` is an IF in `otherwise` */ \
  X(WHILE,          "While",          "'while'")                    /* branch */ \
  X(FOR,            "For",            "'for'")                      /* loop */ \
  X(WITH,           "With",           "'with'")                     /* with */ \
  X(WITH_ITEM,      "withitem",       "'with'")                     /* assign: value, target? */ \
  X(ASSERT,         "Assert",         "'assert'")                   /* assertion */ \
  X(RAISE,          "Raise",          "'raise'")                    /* raise */ \
  X(DELETE,         "Delete",         "'del'")                      /* items */ \
  X(GLOBAL,         "Global",         "'global'")                   /* items: NAME */ \
  X(NONLOCAL,       "Nonlocal",       "'nonlocal'")                 /* items: NAME */ \
  X(IMPORT,         "Import",         "'import'")                   /* import: names */ \
  X(IMPORT_FROM,    "ImportFrom",     "'import'")                   /* import */ \
  X(ALIAS,          "alias",          "'import'")                   /* alias */ \
  X(FUNCTION,       "FunctionDef",    "a function definition")      /* function */ \
  X(PARAMETER,      "arg",            "a parameter")                /* parameter */ \
  X(CLASS,          "ClassDef",       "a class definition")         /* class_definition */ \
  X(TYPE_ALIAS,     "TypeAlias",      "a type alias")               /* assign: target, value */ \
  X(TRY,            "Try",            "'try'")                      /* attempt */ \
  X(HANDLER,        "ExceptHandler",  "'except'")                   /* handler */ \
  X(MATCH,          "Match",          "'match'")                    /* match */ \
  X(CASE,           "match_case",     "'case'")       /* branch: test? is the guard; no pattern */

// id, spelling, the stem of its special methods (__add__, __radd__, __iadd__)
#define KILN_OPERATORS(X) \
  X(ADD, "+", "add") X(SUB, "-", "sub") X(MUL, "*", "mul") X(MATMUL, "@", "matmul") \
  X(DIV, "/", "truediv") X(FLOOR_DIV, "//", "floordiv") X(MOD, "%", "mod") X(POW, "**", "pow") \
  X(SHL, "<<", "lshift") X(SHR, ">>", "rshift") \
  X(AND, "&", "and") X(OR, "|", "or") X(XOR, "^", "xor") \
  X(EQ, "==", "eq") X(NE, "!=", "ne") X(LT, "<", "lt") X(LE, "<=", "le") \
  X(GT, ">", "gt") X(GE, ">=", "ge") \
  X(IS, "is", "is") X(IS_NOT, "is not", "is_not") \
  X(IN, "in", "contains") X(NOT_IN, "not in", "not_contains") \
  X(NEG, "-", "neg") X(POS, "+", "pos") X(INVERT, "~", "invert") X(NOT, "not", "not")
// clang-format on

#define AS_AST_ENUM(id, ...) AST_##id,
typedef enum { KILN_AST_KINDS(AS_AST_ENUM) AST_KIND_COUNT } AstKind;

#define AS_OPERATOR_ENUM(id, ...) OPERATOR_##id,
typedef enum { KILN_OPERATORS(AS_OPERATOR_ENUM) OPERATOR_COUNT } Operator;

typedef struct {
  const char *name, *description;
} AstKindInfo;

typedef struct {
  const char *spelling, *method;
} OperatorInfo;

extern const AstKindInfo ast_kind_info[AST_KIND_COUNT];
extern const OperatorInfo operator_info[OPERATOR_COUNT];

typedef enum {
  BINDS_POSITION,       // before a `/`
  BINDS_EITHER,         // by position or by keyword
  BINDS_MORE_POSITIONS, // *args
  BINDS_KEYWORD,        // after a `*`
  BINDS_MORE_KEYWORDS,  // **kwargs
} Binding;

typedef struct Ast Ast;
typedef LIST(Ast *) Asts;

struct Ast {
  AstKind kind;
  int line, column; // of its first token, as in a Location; a definition starts after decorators
  int start, end;   // its bytes in the source's text
  int depth;        // of the tree below it
  bool is_async;    // FOR, WITH, FUNCTION and CLAUSE
  // clang-format off
  union {
    const char *name;
    double real;
    Ast *value;
    Asts items;
    struct { unsigned __int128 value; bool too_large; } integer;
    struct { const char *bytes; int length; } string; // adjacent literals are joined
    struct { Ast *value, *format; char conversion; } formatted; // FSTRING?; 0, 's', 'r' or 'a'
    struct { Ast *value; const char *name; } attribute;
    struct { Ast *value, *index; } subscript;
    struct { Ast *lower, *upper, *step; } slice;           // each may be NULL
    struct { Ast *callee; Asts arguments, keywords; } call; // arguments may be STARRED
    struct { const char *name; Ast *value; } keyword;       // no name: **value
    struct { Operator op; Ast *value; } unary;
    struct { Operator op; Ast *left, *right; } binary;
    struct { Asts operands; LIST(Operator) ops; } compare;  // one operand more than ops
    struct { Ast *test, *then, *otherwise; } conditional;
    struct { Asts keys, values; } dict;                     // a NULL key: **value
    struct { Ast *key, *element; Asts clauses; } comprehension; // a key for dicts only
    struct { Ast *target, *iterable; Asts conditions; } clause;
    struct { Asts targets; Ast *target, *annotation, *value; Operator op; } assign;
    struct { Ast *test; Asts body, otherwise; } branch;
    struct { Ast *target, *iterable; Asts body, otherwise; } loop;
    struct { Asts items, body; } with;
    struct { Ast *test, *message; } assertion;              // message?
    struct { Ast *exception, *cause; } raise;               // each may be NULL
    struct { const char *module; int level; Asts names; } import; // module?; level: leading dots
    struct { const char *name, *as; } alias;                // dotted, or "*"; as?
    // A lambda is named "<lambda>", and its body is one RETURN.
    struct { const char *name; Asts parameters, body, decorators; Ast *returns; } function;
    struct { const char *name; Binding binding; Ast *annotation, *fallback; } parameter;
    struct { const char *name; Asts bases, keywords, body, decorators; } class_definition;
    struct { Asts body, handlers, otherwise, finally; } attempt;
    struct { Ast *type; const char *name; Asts body; } handler;
    struct { Ast *subject; Asts cases; } match;
  };
  // clang-format on
};

// Calls `visit` on each node directly below `ast`, in the order of CPython's fields.
void visit_children(const Ast *ast, void (*visit)(const Ast *child, void *state), void *state);

#endif
