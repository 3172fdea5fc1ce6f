#define _GNU_SOURCE // pipe2, environ
#include "runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime/error.h"

enum { MAX_OUTPUT_BYTES = 1 << 20, MAX_POLL_MS = 1000 };

static int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Returns 0 or an error number.
static int start(const char *const *command, int output, pid_t *child) {
  posix_spawn_file_actions_t actions;
  int trouble = posix_spawn_file_actions_init(&actions);
  if (trouble) return trouble;
  trouble = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!trouble) trouble = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  if (!trouble) trouble = posix_spawn(child, command[0], &actions, NULL, (char **)command, environ);
  posix_spawn_file_actions_destroy(&actions);
  return trouble;
}

static void collect_output(int from, int64_t deadline, ByteWriter *output) {
  for (int64_t left; (left = deadline - now_ms()) > 0;) {
    struct pollfd wanted = {.fd = from, .events = POLLIN};
    if (poll(&wanted, 1, left < MAX_POLL_MS ? (int)left : MAX_POLL_MS) <= 0) continue;
    char chunk[4096];
    ssize_t got = read(from, chunk, sizeof chunk);
    if (got == 0 || (got < 0 && errno != EINTR)) return;
    if (got > 0 && output->size < MAX_OUTPUT_BYTES) stow_bytes(output, chunk, (size_t)got);
  }
}

// False if the child had to be killed. Where the process ignores SIGCHLD there is no status to
// have, and it reads as 0.
static bool await_exit(pid_t child, int64_t deadline, int *status) {
  *status = 0;
  for (long pause_ns = 50000; waitpid(child, status, WNOHANG) == 0;) {
    if (now_ms() >= deadline) {
      kill(child, SIGKILL);
      while (waitpid(child, status, 0) < 0 && errno == EINTR) continue;
      return false;
    }
    nanosleep(&(struct timespec){.tv_nsec = pause_ns}, NULL);
    if (pause_ns < 10000000) pause_ns *= 2;
  }
  return true;
}

KilnError *run_program(const char *const *command, int seconds, ByteWriter *output) {
  int ends[2], status;
  if (pipe2(ends, O_CLOEXEC) != 0) return errno_error(errno, "cannot run %s", command[0]);
  pid_t child;
  int64_t deadline = now_ms() + (int64_t)seconds * 1000;
  int trouble = start(command, ends[1], &child);
  close(ends[1]);
  if (!trouble) collect_output(ends[0], deadline, output);
  close(ends[0]);
  if (trouble) {
    KilnError *error = errno_error(trouble, "cannot run %s", command[0]);
    if (error != memory_error()) error->kind = KILN_ERROR_ASSEMBLER;
    return error;
  }
  if (!await_exit(child, deadline, &status))
    return new_error(KILN_ERROR_ASSEMBLER,
                     "%s did not finish within %d s\nhint: KILN_ASSEMBLER_TIMEOUT sets the limit",
                     command[0], seconds);
  stow_bytes(output, "", 0);
  if (output->failed) return memory_error();
  if (WIFSIGNALED(status))
    return new_error(KILN_ERROR_ASSEMBLER, "%s was ended by signal %d\n%s", command[0],
                     WTERMSIG(status), output->bytes);
  if (WEXITSTATUS(status) != 0)
    return new_error(KILN_ERROR_ASSEMBLER, "%s failed with status %d\n%s", command[0],
                     WEXITSTATUS(status), output->bytes);
  return NULL;
}
