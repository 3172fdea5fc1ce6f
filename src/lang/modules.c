// modules.c: Kiln's own modules, made of builtin tables and the files under library/.
//
// The few standard modules that kernels use (`math`, `operator`) share the package's root.
#include <string.h>

#include "lang/evaluator.h"
#include "lang/library.h"

static const BuiltinTable *const own_tables[] = {&python_table,
                                                 &python_operator_table,
                                                 &python_math_table,
                                                 &syntax_table,
                                                 &language_table,
                                                 &package_table,
                                                 &gluon_package_table,
                                                 &typing_table,
                                                 &collections_table,
                                                 &decorator_table,
                                                 NULL};
static const BuiltinTable *const *const table_lists[] = {own_tables, tl_tables, gl_tables,
                                                         other_chip_tables};

Module *new_module(Evaluator *ev, const char *name) {
  Module *module = NEW(ev->ctx, Module);
  module->name = name;
  module->object = new_object(ev, OBJECT_MODULE);
  module->object->module = module;
  return module;
}

// If `text` starts with the dotted name, with `separator` for each dot: the rest of it.
static const char *after_name(const char *text, const char *name, char separator) {
  for (; *name; name++, text++)
    if (*text != (*name == '.' ? separator : *name)) return NULL;
  return text;
}

// Returns whether any table is the module's or a submodule's.
static bool collect_tables(Evaluator *ev, Module *module) {
  bool exists = false;
  for (int list = 0; list < COUNT_OF(table_lists); list++) {
    for (const BuiltinTable *const *table = table_lists[list]; *table; table++) {
      const char *rest = after_name((*table)->module, module->name, '.');
      if (rest && !*rest) PUSH(ev->ctx, module->tables, *table);
      exists |= rest && (!*rest || *rest == '.');
    }
  }
  return exists;
}

static bool collect_library_file(Module *module) {
  bool exists = false;
  for (int i = 0; i < library_file_count; i++) {
    const char *rest = after_name(library_files[i].path, module->name, '/');
    if (!rest) continue;
    module->is_package |= *rest == '/';
    if (!strcmp(rest, ".py") || !strcmp(rest, "/__init__.py")) module->file = &library_files[i];
    exists |= module->file || module->is_package;
  }
  return exists;
}

Module *builtin_module(Evaluator *ev, const char *name) {
  const char *key = format_string(ev->ctx, "kiln.%s", name);
  Module *module = map_get(&ev->session->modules, key, strlen(key));
  if (module) return module;
  module = new_module(ev, key + strlen("kiln."));
  bool has_tables = collect_tables(ev, module);
  if (!collect_library_file(module) && !has_tables) return NULL;
  *map_slot(ev->ctx, &ev->session->modules, key, strlen(key)) = module;
  return module;
}

static Object *row_value(Evaluator *ev, Module *module, const Builtin *row) {
  if (strchr(row->signature, '(')) return builtin_object(ev, row, module);
  Object *value = row->run(ev, &(Call){.name = row->signature, .variant = row->variant});
  return value ? value : none_object(ev);
}

static Object *table_member(Evaluator *ev, Module *module, const char *name) {
  bool is_prefix = false;
  for (int t = 0; t < module->tables.count; t++) {
    const BuiltinTable *table = module->tables.items[t];
    for (int i = 0; i < table->count; i++) {
      const char *rest = after_name(table->builtins[i].signature, name, '.');
      if (rest && (!*rest || *rest == '(')) return row_value(ev, module, &table->builtins[i]);
      is_prefix |= rest && *rest == '.';
    }
  }
  if (!is_prefix) return NULL;
  Builtin *prefix = NEW(ev->ctx, Builtin);
  prefix->signature = copy_string(ev->ctx, name, strlen(name));
  return builtin_object(ev, prefix, module);
}

static Object *submodule(Evaluator *ev, Module *module, const char *name) {
  Module *found;
  if (module->directory) found = program_submodule(ev, module, name);
  else if (!*module->name) found = builtin_module(ev, name);
  else found = builtin_module(ev, format_string(ev->ctx, "%s.%s", module->name, name));
  return found ? found->object : NULL;
}

typedef LIST(Module *) Modules;

static Modules included_modules(Evaluator *ev, const Module *module) {
  Modules modules = {0};
  for (int t = 0; t < module->tables.count; t++) {
    for (const char *next = module->tables.items[t]->includes; next && *next;) {
      size_t length = strcspn(next, " ");
      Module *included = builtin_module(ev, copy_string(ev->ctx, next, length));
      if (included) PUSH(ev->ctx, modules, included);
      next += length + (next[length] == ' ');
    }
  }
  return modules;
}

static Object *included_member(Evaluator *ev, Module *module, const char *name) {
  Modules included = included_modules(ev, module);
  Object *member = NULL;
  for (int i = 0; i < included.count && !member; i++)
    member = module_member(ev, included.items[i], name);
  return member;
}

void consider_members(Evaluator *ev, Module *module, Guess *guess) {
  for (int t = 0; t < module->tables.count; t++) {
    const BuiltinTable *table = module->tables.items[t];
    for (int i = 0; i < table->count; i++) {
      const char *signature = table->builtins[i].signature;
      consider_name(guess, signature, strcspn(signature, "(."));
    }
  }
  consider_top_level(ev, module, guess);
  Modules included = included_modules(ev, module);
  for (int i = 0; i < included.count; i++) consider_members(ev, included.items[i], guess);
}

Object *module_member(Evaluator *ev, Module *module, const char *name) {
  size_t length = strlen(name);
  // While a name is sought its entry holds the module, which ends a circle of imports.
  void **slot = map_slot(ev->ctx, &module->members, name, length);
  if (*slot) return *slot == module ? NULL : *slot;
  *slot = module;
  enter_nesting(ev);
  Object *member = table_member(ev, module, name);
  if (!member) member = top_level_value(ev, module, name, ALL_STATEMENTS);
  if (!member) member = submodule(ev, module, name);
  if (!member) member = included_member(ev, module, name);
  leave_nesting(ev);
  *map_slot(ev->ctx, &module->members, name, length) = member;
  return member;
}

Object *find_named(Evaluator *ev, const char *name) {
  size_t length = strlen(name);
  Object *found = map_get(&ev->session->named, name, length);
  if (found) return found;
  const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
  Object *owner = dot ? find_named(ev, copy_string(ev->ctx, name, (size_t)(dot - name)))
                      : builtin_module(ev, "")->object;
  if (!owner || !length) return owner;
  found = owner->kind == OBJECT_MODULE ? module_member(ev, owner->module, last)
                                       : find_attribute(ev, owner, last);
  *map_slot(ev->ctx, &ev->session->named, name, length) = found;
  return found;
}
