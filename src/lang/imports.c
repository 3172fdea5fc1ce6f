// imports.c: finds a program's source files, when there is no Python to do it.
//
// Imports are sought beside the kernel's file, and beside the outermost package that holds it. One
// that is not there is no error until a kernel uses it.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lang/evaluator.h"

static bool is_a(const char *path, mode_t type) {
  struct stat status;
  return !stat(path, &status) && (status.st_mode & S_IFMT) == type;
}

static Source read_source(Evaluator *ev, const char *path) {
  struct stat status;
  if (stat(path, &status))
    fail_as(ev->ctx, FAILURE_SYSTEM, ev->b->at, "cannot read %s: %s", path, strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail_as(ev->ctx, FAILURE_SYSTEM, ev->b->at, "cannot read %s: it is not a file", path);
  // One byte too many is enough for the parser to refuse the file.
  off_t length = status.st_size > MAX_SOURCE_BYTES ? MAX_SOURCE_BYTES + 1 : status.st_size;
  Source source = {.path = path, .length = (size_t)length, .first_line = 1};
  char *text = NEW_ARRAY(ev->ctx, char, source.length + 1);
  FILE *file = fopen(path, "rb");
  bool is_read = file && fread(text, 1, source.length, file) == source.length;
  int error = errno;
  if (file) (void)fclose(file);
  if (!is_read)
    fail_as(ev->ctx, FAILURE_SYSTEM, ev->b->at, "cannot read %s: %s", path, strerror(error));
  source.text = text;
  return source;
}

static const char *child_path(Evaluator *ev, const char *directory, const char *name) {
  return format_string(ev->ctx, "%s/%s", directory, name);
}

static const char *parent_path(Evaluator *ev, const char *directory) {
  return child_path(ev, directory, "..");
}

// A file or folder is one module, however it is reached.
static Module **module_at(Evaluator *ev, const char *path) {
  struct stat status;
  if (stat(path, &status)) return NEW(ev->ctx, Module *);
  uint64_t key[] = {0, status.st_dev, status.st_ino};
  return (Module **)map_slot(ev->ctx, &ev->session->modules, key, sizeof key);
}

static Module *file_module(Evaluator *ev, const char *directory, const char *name,
                           const Source *source) {
  Module *module = *module_at(ev, source->path) = new_module(ev, name);
  module->directory = directory;
  load_program_source(ev, module, source);
  return module;
}

static Module *package_at(Evaluator *ev, const char *directory, const char *name) {
  Module **known = module_at(ev, directory);
  if (*known) return *known;
  Module *package = *known = new_module(ev, name);
  package->directory = directory;
  package->is_package = true;
  const char *path = child_path(ev, directory, "__init__.py");
  if (is_a(path, S_IFREG)) {
    Source source = read_source(ev, path);
    load_program_source(ev, package, &source);
  }
  return package;
}

static Module *module_in(Evaluator *ev, const char *directory, const char *name) {
  const char *folder = child_path(ev, directory, name),
             *path = format_string(ev->ctx, "%s.py", folder);
  if (!is_a(path, S_IFREG)) return is_a(folder, S_IFDIR) ? package_at(ev, folder, name) : NULL;
  Module *known = *module_at(ev, path);
  if (known) return known;
  Source source = read_source(ev, path);
  return file_module(ev, directory, name, &source);
}

Module *program_submodule(Evaluator *ev, Module *package, const char *name) {
  return package->is_package ? module_in(ev, package->directory, name) : NULL;
}

Module *main_module(Evaluator *ev) {
  const Program *program = ev->session->program;
  const char *path = copy_string(ev->ctx, program->path, strlen(program->path));
  Source source = {path, program->text, program->length, 1};
  if (program->text) source.text = copy_string(ev->ctx, program->text, program->length);
  else source = read_source(ev, path);
  const char *slash = strrchr(path, '/');
  ev->session->root_directory = slash ? copy_string(ev->ctx, path, (size_t)(slash - path)) : ".";
  return file_module(ev, ev->session->root_directory, slash ? slash + 1 : path, &source);
}

static Module *missing_module(Evaluator *ev, const char *name) {
  Module *module = new_module(ev, name);
  module->is_missing = true;
  return module;
}

void require_present(Evaluator *ev, const Module *module) {
  if (module->is_missing)
    REJECT(ev,
           "'%s' cannot be used without Python, as its source is not beside the kernel's\n"
           "hint: pass the value as a constexpr argument, or compile from Python",
           module->name);
}

static Module *top_module(Evaluator *ev, const char *name) {
  enum { MAX_PACKAGE_DEPTH = 32 };
  static const char *const standard[] = {"builtins", "collections", "math", "operator", "typing"};
  if (!strcmp(name, "kiln") || !strcmp(name, "triton")) return builtin_module(ev, "");
  for (int i = 0; i < COUNT_OF(standard); i++)
    if (!strcmp(name, standard[i])) return builtin_module(ev, name);
  const char *root = ev->session->root_directory;
  if (!root) return NULL;
  Module *beside = module_in(ev, root, name);
  if (beside) return beside;
  for (int i = 0; i < MAX_PACKAGE_DEPTH && is_a(child_path(ev, root, "__init__.py"), S_IFREG); i++)
    root = parent_path(ev, root);
  return module_in(ev, root, name);
}

// What `level` leading dots stand for.
static Module *enclosing_package(Evaluator *ev, const Module *importer, int level) {
  if (importer->directory) {
    const char *directory = importer->directory;
    while (--level) directory = parent_path(ev, directory);
    return package_at(ev, directory, ".");
  }
  size_t length = strlen(importer->name);
  for (level -= importer->is_package; level > 0; level--)
    while (length > 0 && importer->name[--length] != '.') continue;
  return builtin_module(ev, copy_string(ev->ctx, importer->name, length));
}

static Module *inner_module(Evaluator *ev, Module *package, const char *name) {
  if (package->is_missing) return NULL;
  if (package->directory) return program_submodule(ev, package, name);
  const Object *member = module_member(ev, package, name);
  return member && member->kind == OBJECT_MODULE ? member->module : NULL;
}

static Module *imported_module(Evaluator *ev, const char *name, int level) {
  Module *module =
      level ? enclosing_package(ev, ev->session->frame->function->module, level) : NULL;
  for (const char *next = name; next && *next;) {
    size_t length = strcspn(next, ".");
    const char *part = copy_string(ev->ctx, next, length);
    module = module ? inner_module(ev, module, part) : top_module(ev, part);
    if (!module) return missing_module(ev, name);
    next += length + (next[length] == '.');
  }
  return module;
}

static Object *imported_member(Evaluator *ev, Module *module, const char *name) {
  if (!strcmp(name, "*")) return module->object;
  Object *member = module_member(ev, module, name);
  Module *inner = member ? NULL : inner_module(ev, module, name);
  if (member || inner) return member ? member : inner->object;
  return missing_module(ev, format_string(ev->ctx, "%s.%s", module->name, name))->object;
}

void run_import(Evaluator *ev, const Ast *statement) {
  Frame *frame = ev->session->frame;
  bool is_from = statement->kind == AST_IMPORT_FROM;
  Module *source =
      is_from ? imported_module(ev, statement->import.module, statement->import.level) : NULL;
  for (int i = 0; i < statement->import.names.count; i++) {
    const char *name = statement->import.names.items[i]->alias.name;
    const char *as = statement->import.names.items[i]->alias.as;
    if (!is_from && !as) name = copy_string(ev->ctx, name, strcspn(name, "."));
    if (frame->wanted && *name != '*' && strcmp(frame->wanted, as ? as : name) != 0) continue;
    bind_name(ev, as ? as : name,
              is_from ? imported_member(ev, source, name) : imported_module(ev, name, 0)->object);
  }
}
