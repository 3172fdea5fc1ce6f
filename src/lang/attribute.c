// attribute.c: finds an object's attributes.
#include <string.h>

#include "lang/evaluator.h"

Object *find_member(Evaluator *ev, Object *owner, const Builtin *members, int count,
                    const char *name) {
  for (const Builtin *row = members; count > 0; row++, count--) {
    if (!builtin_is_named(row, name)) continue;
    if (strchr(row->signature, '(')) return method_object(ev, builtin_object(ev, row, NULL), owner);
    static const char *const self[] = {"self"};
    Object *value = row->run(ev, &(Call){row->signature, row->variant, 1, &owner, self});
    return value ? value : none_object(ev);
  }
  return NULL;
}

static Object *class_attribute(Evaluator *ev, Object *instance, const char *name) {
  Object *user_class = instance->user_class;
  bool is_hosts = user_class->kind == OBJECT_HOST;
  Object *found =
      is_hosts ? host_find(ev, KILN_FIND_ATTRIBUTE, instance, name) : field_of(user_class, name);
  if (!found || found->kind != OBJECT_FUNCTION || found->function->is_static_method) return found;
  if (found->function->is_property) return call_object(ev, found, OBJECTS(instance));
  return method_object(ev, found, instance);
}

static Object *compound_attribute(Evaluator *ev, Object *owner, const char *name) {
  Object *found = field_of(owner, name);
  if (!found && owner->kind == OBJECT_RECORD)
    found = find_member(ev, owner, owner->record_class->members, owner->record_class->member_count,
                        name);
  if (!found && owner->kind != OBJECT_RECORD) found = constant_member(ev, owner, name);
  return found || !owner->user_class ? found : class_attribute(ev, owner, name);
}

static Object *hosts_attribute(Evaluator *ev, Object *owner, const char *name) {
  return has_host(ev) ? host_find(ev, KILN_FIND_ATTRIBUTE, owner, name) : NULL;
}

static Object *builtin_attribute(Evaluator *ev, Object *owner, const char *name) {
  const char *own_name = builtin_name(ev, owner->builtin);
  if (!strcmp(name, "__name__")) return string_object(ev, own_name);
  if (!owner->module) return NULL;
  return module_member(ev, owner->module, format_string(ev->ctx, "%s.%s", own_name, name));
}

static Object *own_attribute(Evaluator *ev, Object *owner, const char *name) {
  Object *found;
  switch (owner->kind) {
  case OBJECT_TENSOR: return tensor_attribute(ev, owner, name);
  case OBJECT_TYPE: return type_attribute(ev, owner, name);
  case OBJECT_BUILTIN: return builtin_attribute(ev, owner, name);
  case OBJECT_TUPLE:
    found = compound_attribute(ev, owner, name);
    return found || strcmp(name, "type") != 0 ? found : hosts_attribute(ev, owner, name);
  case OBJECT_LIST:
  case OBJECT_SLICE:
  case OBJECT_RECORD: return compound_attribute(ev, owner, name);
  case OBJECT_HOST: return hosts_attribute(ev, owner, name);
  case OBJECT_FUNCTION:
    if (owner->function->host) return hosts_attribute(ev, owner, name);
    return strcmp(name, "__name__") ? NULL : string_object(ev, owner->function->ast->function.name);
  case OBJECT_MODULE:
    require_present(ev, owner->module);
    found = module_member(ev, owner->module, name);
    return found ? found : hosts_attribute(ev, owner, name);
  case OBJECT_METHOD: return NULL;
  default:
    found = constant_member(ev, owner, name);
    return found || !strcmp(name, "value") ? found : hosts_attribute(ev, owner, name);
  }
}

Object *find_attribute(Evaluator *ev, Object *owner, const char *name) {
  Object *found = own_attribute(ev, owner, name);
  // To Triton every constant is a constexpr that wraps its `value`.
  bool unwraps = !found && !is_tensor(owner) && !strcmp(name, "value");
  return unwraps ? owner : found;
}

static void consider_attributes(const Object *owner, Guess *guess) {
  for (int i = 0; owner->names && i < owner->count; i++)
    consider_name(guess, owner->names[i], strlen(owner->names[i]));
  for (int i = 0; owner->kind == OBJECT_RECORD && i < owner->record_class->member_count; i++) {
    const char *signature = owner->record_class->members[i].signature;
    consider_name(guess, signature, strcspn(signature, "("));
  }
}

Object *get_attribute(Evaluator *ev, Object *owner, const char *name) {
  Object *found = find_attribute(ev, owner, name);
  if (found) return found;
  Guess guess = {.wanted = name};
  if (owner->kind == OBJECT_MODULE) {
    consider_members(ev, owner->module, &guess);
    REJECT(ev, "module '%s' has no attribute '%s'%s", owner->module->name, name,
           spelling_hint(ev, &guess));
  }
  consider_attributes(owner, &guess);
  REJECT(ev, "'%s' object has no attribute '%s'%s", class_name_of(owner), name,
         spelling_hint(ev, &guess));
}
