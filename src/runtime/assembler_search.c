// assembler_search.c: picks the first assembler that fits both the code and the driver.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/assembler.h"
#include "runtime/error.h"
#include "runtime/process.h"

enum { DEFAULT_TIME_LIMIT = 300, OLDEST_CLANG = 19, MAX_NAMES = 6 };

typedef struct {
  const char *variable;             // that names the program
  const char *names[MAX_NAMES];     // of its file, in order of preference
  const char *toolkit_variables[2]; // that name the vendor's toolkit,
  const char *toolkit, *folder;     // its usual place, and the program's folder in it
  const char *release_label;        // what stands before the release in its --version
  const char *absence;
} Program;

static const Program ptxas = {
    "KILN_PTXAS",
    {"ptxas"},
    {"CUDA_HOME", "CUDA_PATH"},
    "/usr/local/cuda",
    "bin",
    "release ",
    "no ptxas was found on PATH or in a CUDA toolkit\n"
    "hint: `pip install nvidia-cuda-nvcc` has one, and KILN_PTXAS names one",
};

static const Program clang = {
    "KILN_CLANG",
    {"amdclang", "clang", "clang-22", "clang-21", "clang-20", "clang-19"},
    {"ROCM_PATH", "ROCM_HOME"},
    "/opt/rocm",
    "llvm/bin",
    "clang version ",
    "no Clang was found on PATH or in ROCm\n"
    "hint: AMD's chips need Clang 19 or later with its LLD, and KILN_CLANG names one",
};

static const Program *program_for(const CodeHead *head) { return head->is_ptx ? &ptxas : &clang; }

static int parse_release(const Assembler *assembler, const char *banner) {
  const char *label = program_for(&assembler->head)->release_label, *found = strstr(banner, label);
  if (!found) return 0;
  char *end;
  long major = strtol(found + strlen(label), &end, 10);
  long minor = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
  bool is_plausible = major > 0 && major < 1000 && minor >= 0 && minor < 100;
  return is_plausible ? (int)(major * 1000 + minor * 10) : 0;
}

// The answer is cached under the file's name, size and times, so a warm cache starts no process.
static KilnError *ask_version(const Assembler *assembler, ByteWriter *banner) {
  const char *path = assembler->path.text;
  struct stat file = {0};
  char stamp[MAX_PATH_BYTES + 128];
  bool exists = stat(path, &file) == 0;
  int length = snprintf(stamp, sizeof stamp, "version of %s %lld %lld.%ld %lld", path,
                        (long long)file.st_size, (long long)file.st_ctim.tv_sec,
                        file.st_ctim.tv_nsec, (long long)file.st_ino);
  Digest key = sha256(stamp, (size_t)length);
  if (exists && cache_get(&assembler->cache, &key, banner)) return NULL;
  TRY(run_program((const char *[]){path, "--version", NULL}, assembler->time_limit, banner));
  if (parse_release(assembler, banner->bytes))
    cache_put(&assembler->cache, &key, banner->bytes, banner->size);
  return NULL;
}

static KilnError *identify(Assembler *assembler) {
  ByteWriter banner = {0};
  KilnError *error = ask_version(assembler, &banner);
  if (!error) {
    assembler->identity = sha256(banner.bytes, banner.size);
    assembler->release = parse_release(assembler, banner.bytes);
    if (!assembler->release)
      error = new_error(KILN_ERROR_ASSEMBLER, "%s does not report its release as %s does",
                        assembler->path.text, assembler->head.is_ptx ? "ptxas" : "Clang");
  }
  free(banner.bytes);
  return error;
}

static KilnError *check_candidate(Assembler *assembler, int driver_version) {
  TRY(identify(assembler));
  const char *path = assembler->path.text;
  int major = assembler->release / 1000, minor = assembler->release % 1000 / 10;
  if (!assembler->head.is_ptx) {
    if (major >= OLDEST_CLANG) return NULL;
    return new_error(KILN_ERROR_ASSEMBLER, "%s is Clang %d, and %s needs %d or later", path, major,
                     assembler->head.target, OLDEST_CLANG);
  }
  // CUDA 12.6 brought no new PTX, so later 12.x lag by one.
  int newest = (major - 4) * 10 + minor - (major == 12 && minor >= 6);
  int needed = assembler->head.version;
  if (newest < needed)
    return new_error(KILN_ERROR_ASSEMBLER, "%s is of CUDA %d.%d, too old for PTX %d.%d", path,
                     major, minor, needed / 10, needed % 10);
  // A driver loads the cubins of every release up to the last of its own major version.
  if (driver_version && major > driver_version / 1000)
    return new_error(KILN_ERROR_ASSEMBLER,
                     "%s is of CUDA %d.%d, too new for a driver of CUDA %d.%d", path, major, minor,
                     driver_version / 1000, driver_version % 1000 / 10);
  return NULL;
}

typedef struct {
  Assembler *assembler;
  int driver_version;
  KilnError *first_refusal;
} Search;

static bool search_folder(Search *search, const char *folder, int length) {
  const char *const *names = program_for(&search->assembler->head)->names;
  char *path = search->assembler->path.text;
  for (int i = 0; length && i < MAX_NAMES && names[i]; i++) {
    int needed = snprintf(path, MAX_PATH_BYTES, "%.*s/%s", length, folder, names[i]);
    if (needed >= MAX_PATH_BYTES || access(path, X_OK) != 0) continue;
    KilnError *refusal = check_candidate(search->assembler, search->driver_version);
    if (!refusal) return true;
    if (search->first_refusal) kiln_error_free(refusal);
    else search->first_refusal = refusal;
  }
  return false;
}

// The folders stand between colons.
static bool search_folders(Search *search, const char *folders) {
  for (const char *at = folders ? folders : ""; *at; at += *at == ':') {
    int length = (int)strcspn(at, ":");
    if (search_folder(search, at, length)) return true;
    at += length;
  }
  return false;
}

static bool search_toolkit(Search *search, const Program *program) {
  const char *toolkit = setting(program->toolkit_variables[0]);
  if (!toolkit) toolkit = setting(program->toolkit_variables[1]);
  Path folder;
  return join_path(&folder, toolkit ? toolkit : program->toolkit, program->folder) &&
         search_folder(search, folder.text, (int)strlen(folder.text));
}

KilnError *find_assembler(const KilnToolchain *toolchain, const CodeHead *head, int driver_version,
                          Assembler *assembler) {
  static const KilnToolchain defaults = {0};
  if (!toolchain) toolchain = &defaults;
  const Program *program = program_for(head);
  const char *named = toolchain->assembler ? toolchain->assembler : setting(program->variable);
  assembler->head = *head;
  assembler->named = named != NULL;
  assembler->options = toolchain->options ? toolchain->options : "";
  open_cache(&assembler->cache, toolchain->cache_dir);
  assembler->time_limit = toolchain->time_limit > 0 ? toolchain->time_limit : DEFAULT_TIME_LIMIT;
  if (toolchain->time_limit <= 0)
    TRY(count_setting("KILN_ASSEMBLER_TIMEOUT", &assembler->time_limit));
  if (named) {
    snprintf(assembler->path.text, MAX_PATH_BYTES, "%s", named);
    return check_candidate(assembler, driver_version);
  }
  Search search = {.assembler = assembler, .driver_version = driver_version};
  if (search_folders(&search, toolchain->search_path) || search_folders(&search, setting("PATH")) ||
      search_toolkit(&search, program)) {
    kiln_error_free(search.first_refusal);
    return NULL;
  }
  if (search.first_refusal) return search.first_refusal;
  return new_error(KILN_ERROR_ASSEMBLER, "%s", program->absence);
}
