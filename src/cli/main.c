// main.c: reads the command line and hands it to a subcommand.
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static const char help[] =
    "usage: kiln compile FILE.py:KERNEL --signature ITEMS [--emit FORM] [-o OUT] [OPTIONS]\n"
    "       kiln run FILE.py:KERNEL --grid X[,Y,Z] NAME=VALUE... [OPTIONS]\n"
    "       kiln inspect FILE.py:KERNEL --signature ITEMS [-o OUT.html] [OPTIONS]\n"
    "       kiln layout EXPR --shape M,N [--dtype fp16] [--emit text|svg] [-o OUT] [--target "
    "NAME]\n"
    "\n"
    "  --signature ITEMS  one for each parameter: '*fp32:16, i32, tensordesc<fp16[128,64]>, 1024'\n"
    "                     (\":16\" promises divisibility, and a literal is a constexpr)\n"
    "  --emit FORM        ptx (the default), ir, gluon, cubin, or c for OUT.c and OUT.h;\n"
    "                     for AMD, llir (the default) or hsaco\n"
    "  --name NAME        the prefix of the generated C names\n"
    "  NAME=VALUE         a number, a constexpr, x.npy for a pointer, or x.npy[128,64] for a\n"
    "                     descriptor; x.npy:bf16 reads the elements as another type.\n"
    "                     Files that the kernel changes are written back.\n"
    "options:\n"
    "  --target NAME      sm_80, sm_90, ...; several, between commas, with --emit c\n"
    "  --num-warps N  --num-stages N  --num-ctas N  --maxnreg N\n"
    "  --debug            keep device_assert\n"
    "  --unchecked        run or inspect the code that `compile` writes, which has no premises\n"
    "  --wide-addresses   compute offsets in 64 bits wherever 32 might wrap\n"
    "  --verbose          report resources and the compiler's remarks\n"
    "\n"
    "The exit status is 0, 1 for a wrong program or a fault, and 2 for wrong usage.\n";

typedef struct {
  const char *name;
  void (*run)(const Request *request);
  const char *options; // that it takes, each between spaces
} Subcommand;

#define KERNEL_OPTIONS                                                                             \
  " --signature --target --num-warps --num-stages --num-ctas --maxnreg --debug --wide-addresses "

static const Subcommand subcommands[] = {
    {"compile", compile_command, KERNEL_OPTIONS "--verbose --emit -o --name "},
    {"run", run_command, KERNEL_OPTIONS "--unchecked --grid "},
    {"inspect", inspect_command, KERNEL_OPTIONS "--unchecked --verbose -o "},
    {"layout", layout_command, " --shape --dtype --emit -o --target "},
};

int parse_extents(const char *text, const char *what, int64_t *extents, int most) {
  int count = 0;
  for (const char *next = text; count < most; next++) {
    char *end;
    errno = 0;
    extents[count] = strtoll(next, &end, 10);
    if (errno || end == next || extents[count] < 0 || extents[count] > INT32_MAX) break;
    count++;
    next = end + strspn(end, " ");
    if (!*next) return count;
    if (*next != ',' && *next != 'x') break;
  }
  if (most == 1) quit(STATUS_USAGE, "%s needs a whole number, not \"%s\"", what, text);
  quit(STATUS_USAGE, "%s needs up to %d whole numbers between commas, not \"%s\"", what, most,
       text);
}

static void set_option(Request *r, const char *name, const char *value) {
  const struct {
    const char *name, **text;
    int *number;
  } options[] = {
      {"--signature", .text = &r->signature},
      {"--emit", .text = &r->emit},
      {"-o", .text = &r->output},
      {"--grid", .text = &r->grid},
      {"--shape", .text = &r->shape},
      {"--dtype", .text = &r->dtype},
      {"--name", .text = &r->name},
      {"--target", .text = &r->options.target},
      {"--num-warps", .number = &r->options.warps},
      {"--num-stages", .number = &r->options.stages},
      {"--num-ctas", .number = &r->options.cluster_blocks},
      {"--maxnreg", .number = &r->options.max_registers},
  };
  if (!value) quit(STATUS_USAGE, "%s needs a value", name);
  for (int i = 0; i < COUNT_OF(options); i++) {
    if (strcmp(options[i].name, name) != 0) continue;
    if (options[i].text) {
      *options[i].text = value;
      return;
    }
    int64_t number;
    parse_extents(value, name, &number, 1);
    if (number == 0) quit(STATUS_USAGE, "%s must be at least 1", name);
    *options[i].number = (int)number;
  }
}

// `words` ends in NULL. Those that are not options move to its front.
static Request parse_request(const Subcommand *subcommand, char **words) {
  Request request = {.words = words};
  while (*words) {
    char *word = *words++;
    if (word[0] != '-') {
      request.words[request.word_count++] = word;
      continue;
    }
    char *value = strchr(word, '=');
    if (value) *value++ = '\0';
    if (strchr(word, ' ') || !strstr(subcommand->options, format_text(" %s ", word)))
      quit(STATUS_USAGE, "`kiln %s` has no option %s", subcommand->name, word);
    if (strcmp(word, "--debug") == 0) request.options.flags |= KILN_DEBUG;
    else if (strcmp(word, "--wide-addresses") == 0) request.options.flags |= KILN_WIDE_ADDRESSES;
    else if (strcmp(word, "--verbose") == 0) request.verbose = true;
    else if (strcmp(word, "--unchecked") == 0) request.unchecked = true;
    else set_option(&request, word, value ? value : *words++);
  }
  return request;
}

static bool is_among(char **words, const char *wanted) {
  while (*words && strcmp(*words, wanted) != 0) words++;
  return *words != NULL;
}

int main(int count, char **words) {
  signal(SIGXFSZ, SIG_IGN); // a file that grows too large is then an error like a full disk
  if (count < 2) {
    fputs(help, stderr);
    return STATUS_USAGE;
  }
  if (is_among(words + 1, "--help") || is_among(words + 1, "-h")) return fputs(help, stdout) < 0;
  if (is_among(words + 1, "--version")) return puts("kiln " KILN_VERSION) < 0;
  for (int i = 0; i < COUNT_OF(subcommands); i++) {
    if (strcmp(subcommands[i].name, words[1]) != 0) continue;
    Request request = parse_request(&subcommands[i], words + 2);
    subcommands[i].run(&request);
    return 0;
  }
  quit(STATUS_USAGE, "there is no subcommand \"%s\"", words[1]);
}
