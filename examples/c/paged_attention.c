// Decodes one token for each of some sequences from a paged cache, with a kernel made of
// kiln.attention's loaders. It runs on the GPU if there is one, else in the simulator.
//
//   cc paged_attention.c $(pkg-config --cflags --libs kiln) -lm -o paged && ./paged kernels.py
#include <kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SEQUENCES = 3, KEY_HEADS = 2, GROUP = 4, HEADS = KEY_HEADS * GROUP, WIDTH = 64 };
enum { PAGE_SIZE = 16, TABLE_STRIDE = 10, PAGES = SEQUENCES * TABLE_STRIDE };

typedef uint16_t Bf16; // the upper half of a float

static const int32_t lengths[SEQUENCES] = {150, 1, 65};
static int32_t table[SEQUENCES][TABLE_STRIDE];
static Bf16 q[SEQUENCES][HEADS][WIDTH];
static Bf16 k[PAGES][PAGE_SIZE][KEY_HEADS][WIDTH], v[PAGES][PAGE_SIZE][KEY_HEADS][WIDTH];
static float out[SEQUENCES][HEADS][WIDTH];
static const double scale = 0.125;

static void check(KilnError *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", error->message);
  kiln_error_free(error);
  exit(1);
}

static double widen(Bf16 number) {
  uint32_t bits = (uint32_t)number << 16;
  float wide;
  memcpy(&wide, &bits, sizeof wide);
  return wide;
}

// With any sign, and a size from 1/2 to 2.
static void fill_row(Bf16 *row, uint32_t *state) {
  for (int i = 0; i < WIDTH; i++) {
    *state = *state * 1664525 + 1013904223;
    row[i] = (Bf16)(0x3F00 | (*state >> 16 & 0x80FF));
  }
}

// The pages are out of order, and every slot that holds no token is NaN.
static void fill_cache(void) {
  uint32_t state = 1;
  memset(k, 0xFF, sizeof k);
  memset(v, 0xFF, sizeof v);
  for (int s = 0; s < SEQUENCES; s++) {
    for (int h = 0; h < HEADS; h++) fill_row(q[s][h], &state);
    for (int i = 0; i < TABLE_STRIDE; i++) table[s][i] = (s * TABLE_STRIDE + i) * 7 % PAGES;
    for (int j = 0; j < lengths[s]; j++)
      for (int h = 0; h < KEY_HEADS; h++) {
        fill_row(k[table[s][j / PAGE_SIZE]][j % PAGE_SIZE][h], &state);
        fill_row(v[table[s][j / PAGE_SIZE]][j % PAGE_SIZE][h], &state);
      }
  }
}

// Against the definition, in double precision. The kernel rounds its weights to 8 bits.
static int count_wrong(int s, int h) {
  double total = 0, sums[WIDTH] = {0};
  for (int j = 0; j < lengths[s]; j++) {
    const Bf16 *key = k[table[s][j / PAGE_SIZE]][j % PAGE_SIZE][h / GROUP];
    const Bf16 *value = v[table[s][j / PAGE_SIZE]][j % PAGE_SIZE][h / GROUP];
    double score = 0;
    for (int i = 0; i < WIDTH; i++) score += widen(q[s][h][i]) * widen(key[i]);
    double weight = exp(scale * score);
    total += weight;
    for (int i = 0; i < WIDTH; i++) sums[i] += weight * widen(value[i]);
  }
  int wrong = 0;
  for (int i = 0; i < WIDTH; i++) wrong += !(fabs(out[s][h][i] - sums[i] / total) < 0.008);
  return wrong;
}

static const KilnFunction *load_attention(const KilnDevice *device, const char *path) {
  char signature[128];
  (void)snprintf(signature, sizeof signature,
                 "*bf16:16, *bf16:16, *bf16:16, *fp32:16, *i32, *i32, i32, fp32, %d, %d, %d", GROUP,
                 WIDTH, PAGE_SIZE);
  KilnSource source = {.path = path, .kernel = "paged_attention", .signature = signature};
  const KilnKernel *kernel;
  const KilnFunction *function;
  check(kiln_compile(&source, &(KilnOptions){.target = device->target.name}, &kernel));
  check(kiln_load(device, kernel, NULL, &function));
  kiln_kernel_free(kernel);
  return function;
}

int main(int count, char **words) {
  enum { OUT = 3, ARRAYS = 6 };
  const void *arrays[ARRAYS] = {q, k, v, out, table, lengths};
  size_t sizes[ARRAYS] = {sizeof q, sizeof k, sizeof v, sizeof out, sizeof table, sizeof lengths};
  fill_cache();

  const KilnDevice *device;
  check(kiln_device_open(KILN_DEFAULT_DEVICE, &device));
  const KilnFunction *attention = load_attention(device, count > 1 ? words[1] : "kernels.py");

  void *memory[ARRAYS];
  KilnArgument arguments[] = {[ARRAYS] = {KILN_ARGUMENT_INTEGER, {.integer = TABLE_STRIDE}},
                              {KILN_ARGUMENT_REAL, {.real = scale}}};
  for (int i = 0; i < ARRAYS; i++) {
    check(kiln_allocate(device, sizes[i], &memory[i]));
    check(kiln_copy(device, memory[i], arrays[i], sizes[i]));
    arguments[i] = (KilnArgument){KILN_ARGUMENT_POINTER, {.pointer = memory[i]}};
  }
  KilnLaunch launch = {.grid = {SEQUENCES, KEY_HEADS, 1}};
  check(kiln_launch(attention, &launch, arguments, ARRAYS + 2));
  check(kiln_copy(device, out, memory[OUT], sizeof out));

  int wrong = 0;
  for (int i = 0; i < SEQUENCES * HEADS; i++) wrong += count_wrong(i / HEADS, i % HEADS);
  printf("%s: the result is %s\n", device->name, wrong ? "WRONG" : "right");

  for (int i = 0; i < ARRAYS; i++) kiln_release(device, memory[i]);
  kiln_function_free(attention);
  kiln_device_close(device);
  return wrong != 0;
}
