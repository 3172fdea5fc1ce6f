// Kernels with known results, which nvcc turns into PTX that owes nothing to Kiln.
#include <cassert>
#include <cstdio>

__device__ __noinline__ int collatz_steps(unsigned long long n) {
  int steps = 0;
  for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

// Lanes leave loops at different times, return from a call to two places, and meet at a shuffle.
extern "C" __global__ void diverge(int *out) {
  int i = threadIdx.y * blockDim.x + threadIdx.x;
  int steps = i % 3 ? collatz_steps(i + 1) : -collatz_steps(i + 7);
  out[i] = steps + 1000 * __shfl_down_sync(~0u, steps, 1, 8);
}

extern "C" __global__ void sort_locally(int *rows, int width) {
  int row[16];
  for (int i = 0; i < width; i++) {
    int value = rows[threadIdx.x * width + i], at = i;
    for (; at > 0 && row[at - 1] > value; at--) row[at] = row[at - 1];
    row[at] = value;
  }
  for (int i = 0; i < width; i++) rows[threadIdx.x * width + i] = row[i];
}

extern "C" __global__ void math(const double *x, double *out) {
  double v = x[threadIdx.x];
  float f = (float)v;
  double results[] = {sin(v * 1e12), exp(v),  log(fabs(v)), pow(fabs(v), v), erf(v),
                      sinf(f * 65536.f * 64), expf(f), logf(fabsf(f)), atanf(f), cbrtf(f)};
  for (int i = 0; i < 10; i++) out[i * blockDim.x + threadIdx.x] = results[i];
}

extern "C" __global__ void vote(const int *x, int *out) {
  int v = x[threadIdx.x];
  int results[] = {(int)__ballot_sync(~0u, v > 2), (int)__match_any_sync(~0u, v),
                   __reduce_add_sync(~0u, v), __syncthreads_count(v > 2)};
  for (int i = 0; i < 4; i++) out[i * blockDim.x + threadIdx.x] = results[i];
}

// The lanes of one warp compete for a lock, which needs independent thread scheduling.
extern "C" __global__ void count_under_lock(int *lock, int *count) {
  while (atomicCAS(lock, 0, 1)) continue;
  __threadfence();
  *count += 1;
  __threadfence();
  atomicExch(lock, 0);
}

extern "C" __global__ void __cluster_dims__(4) rotate_in_cluster(int *out) {
  __shared__ int values[64];
  values[threadIdx.x] = blockIdx.x * 100 + threadIdx.x;
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  int *next = (int *)__cluster_map_shared_rank(values, (blockIdx.x + 1) % 4);
  out[blockIdx.x * 64 + threadIdx.x] = next[63 - threadIdx.x];
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

extern "C" __global__ void speak(int limit) {
  printf("%s %3d %#llx %.2f %c%%\n", "lane", -(int)threadIdx.x, 1ull << 40, 0.5f, 'k');
  assert((int)threadIdx.x < limit);
}
