// ptxas_search.c: picks the first assembler that fits both the code and the driver.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/error.h"
#include "runtime/process.h"
#include "runtime/ptxas.h"

enum { DEFAULT_TIME_LIMIT = 300 };

// The newest PTX that a CUDA release reads. 12.6 brought none, so later 12.x lag by one.
static int newest_ptx(int release) {
  int major = release / 1000, minor = release % 1000 / 10;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

// A driver loads the cubins of every release up to the last of its own major version.
static bool fits(const Ptxas *ptxas, const PtxHead *head, int driver_version) {
  return newest_ptx(ptxas->release) >= head->version &&
         (!driver_version || ptxas->release / 1000 <= driver_version / 1000);
}

static int parse_release(const char *banner) {
  const char *found = strstr(banner, "release ");
  if (!found) return 0;
  char *end;
  long major = strtol(found + strlen("release "), &end, 10);
  long minor = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
  return major > 0 && major < 1000 && minor >= 0 && minor < 100 ? (int)(major * 1000 + minor * 10)
                                                                : 0;
}

// The answer is cached under the file's name, size and times, so a warm cache starts no process.
static KilnError *ask_version(const Ptxas *ptxas, ByteWriter *banner) {
  struct stat file = {0};
  char stamp[MAX_PATH_BYTES + 128];
  bool exists = stat(ptxas->path.text, &file) == 0;
  int length = snprintf(stamp, sizeof stamp, "version of %s %lld %lld.%ld %lld", ptxas->path.text,
                        (long long)file.st_size, (long long)file.st_ctim.tv_sec,
                        file.st_ctim.tv_nsec, (long long)file.st_ino);
  Digest key = sha256(stamp, (size_t)length);
  if (exists && cache_get(&ptxas->cache, &key, banner)) return NULL;
  TRY(run_program((const char *[]){ptxas->path.text, "--version", NULL}, ptxas->time_limit,
                  banner));
  if (parse_release(banner->bytes)) cache_put(&ptxas->cache, &key, banner->bytes, banner->size);
  return NULL;
}

static KilnError *identify(Ptxas *ptxas) {
  ByteWriter banner = {0};
  KilnError *error = ask_version(ptxas, &banner);
  if (!error) {
    ptxas->identity = sha256(banner.bytes, banner.size);
    ptxas->release = parse_release(banner.bytes);
    if (!ptxas->release)
      error = new_error(KILN_ERROR_ASSEMBLER, "%s does not report a CUDA release, as ptxas does",
                        ptxas->path.text);
  }
  free(banner.bytes);
  return error;
}

static KilnError *check_candidate(Ptxas *ptxas, const PtxHead *head, int driver_version) {
  TRY(identify(ptxas));
  if (fits(ptxas, head, driver_version)) return NULL;
  int major = ptxas->release / 1000, minor = ptxas->release % 1000 / 10;
  if (fits(ptxas, head, 0))
    return new_error(KILN_ERROR_ASSEMBLER,
                     "%s is of CUDA %d.%d, too new for a driver of CUDA %d.%d", ptxas->path.text,
                     major, minor, driver_version / 1000, driver_version % 1000 / 10);
  return new_error(KILN_ERROR_ASSEMBLER, "%s is of CUDA %d.%d, too old for PTX %d.%d",
                   ptxas->path.text, major, minor, head->version / 10, head->version % 10);
}

typedef struct {
  const PtxHead *head;
  int driver_version;
  KilnError *first_refusal;
} Search;

// Tries `name` in each of the folders, which stand between colons.
static bool search_folders(Search *search, const char *folders, const char *name, Ptxas *ptxas) {
  for (const char *at = folders ? folders : ""; *at; at += *at == ':') {
    int length = (int)strcspn(at, ":");
    int needed = snprintf(ptxas->path.text, MAX_PATH_BYTES, "%.*s/%s", length, at, name);
    at += length;
    if (!length || needed >= MAX_PATH_BYTES || access(ptxas->path.text, X_OK) != 0) continue;
    KilnError *refusal = check_candidate(ptxas, search->head, search->driver_version);
    if (!refusal) return true;
    if (search->first_refusal) kiln_error_free(refusal);
    else search->first_refusal = refusal;
  }
  return false;
}

static KilnError *choose_time_limit(const KilnToolchain *toolchain, int *seconds) {
  const char *text = setting("KILN_PTXAS_TIMEOUT");
  *seconds = toolchain->time_limit > 0 ? toolchain->time_limit : DEFAULT_TIME_LIMIT;
  if (toolchain->time_limit > 0 || !text) return NULL;
  char *end;
  long number = strtol(text, &end, 10);
  if (*end || number < 1 || number > INT32_MAX)
    return new_error(KILN_ERROR_USAGE, "KILN_PTXAS_TIMEOUT must be whole seconds, not \"%s\"",
                     text);
  *seconds = (int)number;
  return NULL;
}

KilnError *find_ptxas(const KilnToolchain *toolchain, const PtxHead *head, int driver_version,
                      Ptxas *ptxas) {
  static const KilnToolchain defaults = {0};
  if (!toolchain) toolchain = &defaults;
  const char *named = toolchain->ptxas ? toolchain->ptxas : setting("KILN_PTXAS");
  ptxas->named = named != NULL;
  ptxas->options = toolchain->options ? toolchain->options : "";
  open_cache(&ptxas->cache, toolchain->cache_dir);
  TRY(choose_time_limit(toolchain, &ptxas->time_limit));
  if (named) {
    snprintf(ptxas->path.text, MAX_PATH_BYTES, "%s", named);
    return check_candidate(ptxas, head, driver_version);
  }
  Search search = {.head = head, .driver_version = driver_version};
  const char *toolkit = setting("CUDA_HOME") ? setting("CUDA_HOME") : setting("CUDA_PATH");
  bool found = search_folders(&search, toolchain->search_path, "ptxas", ptxas) ||
               search_folders(&search, setting("PATH"), "ptxas", ptxas) ||
               search_folders(&search, toolkit ? toolkit : "/usr/local/cuda", "bin/ptxas", ptxas);
  if (found) kiln_error_free(search.first_refusal);
  if (found) return NULL;
  if (search.first_refusal) return search.first_refusal;
  return new_error(KILN_ERROR_ASSEMBLER,
                   "no ptxas was found on PATH or in a CUDA toolkit\n"
                   "hint: `pip install nvidia-cuda-nvcc` has one, and KILN_PTXAS names one");
}
