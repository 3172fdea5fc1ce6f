// What a program that embeds Kiln relies on: errors with places, many threads, and no crash or leak
// when memory runs out. It is linked so that the library's allocations pass through this file.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../c/kernels.h"

enum { THREADS = 4, WIDTH = 128 };

static const KilnSource centre = {
    .kernel = "centre",
    .signature = "*fp32:16, 128",
    .text = "import kiln\nimport kiln.language as tl\n"
            "@kiln.jit\n"
            "def centre(x, WIDTH: tl.constexpr):\n"
            "    at = x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)\n"
            "    tl.static_assert(WIDTH >= 32, 'too narrow')\n"
            "    row = tl.load(at)\n"
            "    tl.store(at, row - tl.sum(row) / WIDTH)\n"};

static atomic_long allocations_left = -1; // the one that finds zero here fails

static bool refuses(void) { return atomic_fetch_sub(&allocations_left, 1) == 0; }

#define WRAP(Result, name, parameters, arguments, refusal)                                         \
  Result __real_##name parameters;                                                                 \
  Result __wrap_##name parameters;                                                                 \
  Result __wrap_##name parameters { return refuses() ? refusal : __real_##name arguments; }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(int, posix_memalign, (void **to, size_t alignment, size_t size), (to, alignment, size), ENOMEM)

typedef struct {
  const KilnDevice *device;
  const KilnFunction *shared;
  const KilnKernel *kernel;
  const KilnFunction *function;
  KilnError *error;
  float rows[2][WIDTH];
} Job;

static KilnError *run_centre(Job *job, const KilnFunction *function) {
  void *memory;
  KilnError *error = kiln_allocate(job->device, sizeof job->rows, &memory);
  if (!error) error = kiln_copy(job->device, memory, job->rows, sizeof job->rows);
  if (!error)
    error = kiln_launch(function, &(KilnLaunch){.grid = {2, 1, 1}},
                        &(KilnArgument){KILN_ARGUMENT_POINTER, {.pointer = memory}}, 1);
  if (!error) error = kiln_copy(job->device, job->rows, memory, sizeof job->rows);
  kiln_release(job->device, memory);
  return error;
}

static void *work(void *state) {
  Job *job = state;
  for (int i = 0; i < 2 * WIDTH; i++) job->rows[i / WIDTH][i % WIDTH] = (float)i;
  job->error = kiln_compile(&centre, NULL, &job->kernel);
  if (!job->error) job->error = kiln_load(job->device, job->kernel, NULL, &job->function);
  if (!job->error) job->error = run_centre(job, job->function);
  if (!job->error && job->shared) job->error = run_centre(job, job->shared);
  return NULL;
}

static void check_rows(const Job *job) {
  succeeds(job->error);
  for (int i = 0; i < 2 * WIDTH; i++)
    assert_true(job->rows[i / WIDTH][i % WIDTH] == (float)(i % WIDTH) - 63.5f);
}

static void end_job(Job *job) {
  kiln_error_free(job->error);
  kiln_function_free(job->function);
  kiln_kernel_free(job->kernel);
}

static void threads_compile_the_same_bytes_and_share_a_function(void **state) {
  Job first = {.device = *state}, jobs[THREADS];
  pthread_t threads[THREADS];
  work(&first);
  check_rows(&first);
  for (int i = 0; i < THREADS; i++) {
    jobs[i] = (Job){.device = *state, .shared = first.function};
    assert_int_equal(pthread_create(&threads[i], NULL, work, &jobs[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
    check_rows(&jobs[i]);
    assert_string_equal(jobs[i].kernel->code, first.kernel->code);
    end_job(&jobs[i]);
  }
  end_job(&first);
}

static void any_allocation_may_fail(void **state) {
  long refusals = 0;
  for (bool reached = true; reached; refusals += reached) {
    Job job = {.device = *state};
    allocations_left = refusals;
    work(&job);
    reached = atomic_exchange(&allocations_left, -1) < 0;
    if (job.error && reached) assert_non_null(strstr(job.error->message, "out of memory"));
    else check_rows(&job);
    end_job(&job);
  }
  assert_true(refusals > 10);
}

// Compiles with a fallback and a report, stores the kernel, and draws it.
static KilnError *store_and_show(void) {
  const KilnKernel *kernel, *restored = NULL;
  void *bytes = NULL;
  size_t size;
  char *page = NULL, *picture = NULL;
  KilnOptions options = {.flags = KILN_DERIVED_MAPS | KILN_KEEP_IR | KILN_KEEP_REPORT};
  KilnTile tile = {"BlockedLayout([1], [32], [4], [0])", &(int64_t){WIDTH}, 1, KILN_F32};
  KilnError *error = kiln_compile(&centre, &options, &kernel);
  if (!error) error = kiln_serialize(kernel, &bytes, &size);
  if (!error) error = kiln_deserialize(bytes, size, &restored);
  if (!error)
    error =
        kiln_inspect(restored, &(KilnToolchain){.assembler = "/no/ptxas", .cache_dir = ""}, &page);
  if (!error) error = kiln_draw_layout(&tile, NULL, KILN_DRAW_SVG, &picture);
  if (!error) assert_true(strstr(page, "</html>") && strstr(picture, "</svg>"));
  free(picture);
  free(page);
  free(bytes);
  kiln_kernel_free(restored);
  kiln_kernel_free(kernel);
  return error;
}

static void any_allocation_may_fail_outside_a_launch(void **state) {
  (void)state;
  long refusals = 0;
  for (bool reached = true; reached; refusals += reached) {
    allocations_left = refusals;
    KilnError *error = store_and_show();
    reached = atomic_exchange(&allocations_left, -1) < 0;
    if (error && reached) fails(error, KILN_ERROR_SYSTEM, "out of memory");
    else succeeds(error);
  }
  assert_true(refusals > 10);
}

static void errors_have_kinds_and_places(void **state) {
  (void)state;
  const KilnKernel *kernel;
  KilnSource source = centre;
  source.path = "centre.py";
  source.signature = "*fp32, 16";
  KilnError *error = kiln_compile(&source, NULL, &kernel);
  assert_null(kernel);
  assert_string_equal(error->path, "centre.py");
  assert_int_equal(error->line, 6);
  assert_int_equal(error->column, 5);
  fails(error, KILN_ERROR_ASSERTION, "too narrow");

  error = kiln_compile(&centre, &(KilnOptions){.warps = 64}, &kernel);
  assert_true(error->required == 2048 && error->limit == 1024);
  fails(error, KILN_ERROR_RESOURCES, "threads");
  source.text = "def centre(:\n";
  fails(kiln_compile(&source, NULL, &kernel), KILN_ERROR_PROGRAM, "centre.py:1");
  fails(kiln_compile(&(KilnSource){0}, NULL, &kernel), KILN_ERROR_USAGE, "needs a kernel's name");
}

static int open_simulator_device(void **state) {
  return kiln_device_open(KILN_SIMULATOR, (const KilnDevice **)state) != NULL;
}

static int close_device(void **state) {
  kiln_device_close(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(threads_compile_the_same_bytes_and_share_a_function),
      cmocka_unit_test(any_allocation_may_fail),
      cmocka_unit_test(any_allocation_may_fail_outside_a_launch),
      cmocka_unit_test(errors_have_kinds_and_places),
  };
  return cmocka_run_group_tests(tests, open_simulator_device, close_device);
}
