// launch.c: checks a launch as the driver would, and spreads its clusters over host threads.
//
// Whatever the number of threads, the fault reported is that of the first faulty cluster.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sim/check/order.h"

enum {
  MAX_BLOCK_THREADS = 1024,
  MAX_HOST_THREADS = 64,
  DEFAULT_MULTIPROCESSORS = 132,
};

// A launch that is over sooner than this would not repay the cost of starting threads.
static const double SOLO_SECONDS = 0.002;

typedef struct {
  Worker worker;
  pthread_t thread;
  atomic_bool is_done;
} Helper;

PRINTF_LIKE(2, 3) static bool refuse(SimFault *fault, const char *format, ...) {
  fault->kind = SIM_INVALID;
  fault->place_count = 0;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault->message, sizeof fault->message, format, arguments);
  va_end(arguments);
  return false;
}

static const char *chip_prefix(const SimModule *module) {
  return module->has_waves ? "gfx" : "sm_";
}

static size_t shared_limit(const SimModule *module) {
  int architecture = module->architecture;
  bool is_small = architecture == 86 || architecture == 89 || architecture >= 120;
  return (size_t)1024 * (module->has_waves ? 64 : is_small ? 99 : architecture < 90 ? 163 : 227);
}

static bool plan_threads(Launch *launch, SimFault *fault) {
  const PtxKernel *kernel = launch->kernel;
  uint64_t count = 1;
  for (int axis = 0; axis < 3; axis++) {
    unsigned threads = launch->request->block[axis] ? launch->request->block[axis] : 1;
    unsigned required = kernel->required_threads[axis];
    if (required && threads != required)
      return refuse(fault, "%s needs %u threads along %c, not %u", kernel->entry.name, required,
                    'x' + axis, threads);
    launch->threads[axis] = threads;
    count *= threads;
    if (count > MAX_BLOCK_THREADS || (kernel->max_threads && count > kernel->max_threads))
      return refuse(fault, "too many threads in a block of %s", kernel->entry.name);
  }
  if (launch->module->has_waves && count % (2 * LANES))
    return refuse(fault, "the simulator runs only whole waves of 64 threads");
  launch->thread_count = (int)count;
  launch->warp_count = divide_up(launch->thread_count, LANES);
  return true;
}

static bool plan_clusters(Launch *launch, SimFault *fault) {
  const SimLaunch *request = launch->request;
  uint64_t blocks = launch->cluster_count = 1;
  for (int axis = 0; axis < 3; axis++) {
    unsigned declared = launch->kernel->cluster[axis], asked = request->cluster[axis];
    unsigned size = launch->cluster[axis] = asked ? asked : declared ? declared : 1;
    if (declared && size != declared)
      return refuse(fault, "the kernel needs clusters of %u along %c", declared, 'x' + axis);
    if (request->grid[axis] > (axis ? UINT16_MAX : INT32_MAX) || request->grid[axis] % size)
      return refuse(fault, "a grid cannot have %u blocks along %c, in clusters of %u",
                    request->grid[axis], 'x' + axis, size);
    launch->clusters[axis] = request->grid[axis] / size;
    launch->cluster_count *= launch->clusters[axis];
    blocks *= size;
    if (blocks >
        (launch->module->architecture < 90 || launch->module->has_waves ? 1 : MAX_CLUSTER_BLOCKS))
      return refuse(fault, "too many blocks in a cluster for %s%d", chip_prefix(launch->module),
                    launch->module->architecture);
  }
  launch->block_count = (int)blocks;
  return true;
}

static bool plan_memory(Launch *launch, SimFault *fault) {
  const SimLaunch *request = launch->request;
  size_t alignment = launch->module->dynamic_alignment;
  size_t start = (launch->kernel->static_shared_bytes + alignment - 1) & -alignment;
  size_t limit = shared_limit(launch->module);
  if (request->shared_bytes > limit || start + request->shared_bytes > limit)
    return refuse(fault, "a block needs %zu bytes of shared memory, and %s%d has %zu",
                  start + request->shared_bytes, chip_prefix(launch->module),
                  launch->module->architecture, limit);
  launch->dynamic_start = (uint32_t)start;
  launch->shared_bytes = (uint32_t)(start + request->shared_bytes);
  if (request->parameter_bytes < request->entry->parameter_bytes)
    return refuse(fault, "%s takes %zu bytes of parameters, not %zu", request->entry->name,
                  request->entry->parameter_bytes, request->parameter_bytes);
  return true;
}

static void stop_from(Launch *launch, uint64_t cluster) {
  uint_fast64_t known = atomic_load(&launch->stop_from);
  while (cluster < known && !atomic_compare_exchange_weak(&launch->stop_from, &known, cluster))
    continue;
}

// False if the worker stopped early.
static bool work_protected(Worker *worker, double until) {
  if (!setjmp(worker->on_fault)) {
    sim_work(worker, until);
    return true;
  }
  if (!worker->has_fault) return false;
  sim_look_for_race(worker);
  if (worker->fault.kind == SIM_INTERRUPTED) worker->faulty_cluster = 0;
  stop_from(worker->launch, worker->faulty_cluster);
  return false;
}

static void free_clusters(Cluster *cluster) {
  for (Cluster *next; cluster; cluster = next) {
    next = cluster->next;
    sim_free_cluster(cluster);
  }
}

static void *help(void *state) {
  Helper *helper = state;
  work_protected(&helper->worker, 0);
  free_clusters(helper->worker.resident);
  free_clusters(helper->worker.spare);
  atomic_store(&helper->is_done, true);
  return NULL;
}

static void await(Worker *caller, Helper *helper) {
  const SimLaunch *request = caller->launch->request;
  while (request->interrupted && !atomic_load(&helper->is_done) &&
         atomic_load(&caller->launch->stop_from)) {
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    if (!request->interrupted(request->user)) continue;
    refuse(&caller->fault, "the launch was interrupted");
    caller->fault.kind = SIM_INTERRUPTED;
    caller->has_fault = true;
    stop_from(caller->launch, caller->faulty_cluster = 0);
  }
  pthread_join(helper->thread, NULL);
  const Worker *other = &helper->worker;
  if (!other->has_fault || (caller->has_fault && caller->faulty_cluster <= other->faulty_cluster))
    return;
  caller->has_fault = true;
  caller->faulty_cluster = other->faulty_cluster;
  caller->fault = other->fault;
}

static void work_together(Worker *caller) {
  Launch *launch = caller->launch;
  uint64_t started = atomic_load(&launch->next_cluster);
  if (started >= launch->cluster_count) return;
  int threads = launch->request->host_threads;
  if (threads <= 0) threads = (int)sysconf(_SC_NPROCESSORS_ONLN);
  if ((uint64_t)threads > launch->cluster_count - started)
    threads = (int)(launch->cluster_count - started);
  threads = max_int(1, min_int(threads, MAX_HOST_THREADS));
  Helper *helpers = calloc(threads, sizeof *helpers);
  int count = 0;
  for (; helpers && count < threads - 1; count++) {
    helpers[count].worker.launch = launch;
    if (pthread_create(&helpers[count].thread, NULL, help, &helpers[count])) break;
  }
  work_protected(caller, 0);
  for (int i = 0; i < count; i++) await(caller, &helpers[i]);
  free(helpers);
}

bool sim_launch(const SimModule *module, const SimLaunch *request, SimFault *fault) {
  if (!request->entry) return refuse(fault, "the module has no such kernel");
  Launch launch = {.module = module,
                   .request = request,
                   .kernel = (const PtxKernel *)request->entry,
                   .multiprocessors = request->multiprocessors > 0 ? request->multiprocessors
                                                                   : DEFAULT_MULTIPROCESSORS,
                   .is_checked = request->check != SIM_CHECK_OFF,
                   .is_strict = request->check == SIM_CHECK_STRICT,
                   .stop_from = UINT64_MAX};
  if (!plan_threads(&launch, fault) || !plan_clusters(&launch, fault) ||
      !plan_memory(&launch, fault))
    return false;
  launch.max_agents = sim_agent_limit(&launch);
  Worker caller = {.launch = &launch, .is_caller = true, .next_poll = sim_now() + SOLO_SECONDS};
  if (module->runs_in_order || launch.is_strict) work_protected(&caller, 0);
  else if (work_protected(&caller, sim_now() + SOLO_SECONDS)) work_together(&caller);
  free_clusters(caller.resident);
  free_clusters(caller.spare);
  arena_release(&launch.storage);
  if (caller.has_fault) *fault = caller.fault;
  return !caller.has_fault;
}
