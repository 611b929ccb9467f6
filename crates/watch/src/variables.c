// Loaded into a watched tool, this library tells the watcher the name of each
// variable that the tool asks for, and when it formats the local time. It does
// so through the log, or else through a system call on a path that cannot
// exist.

#include "log.h"
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

#define PREFIX "/dev/null/kfarm-variable/"

// The watcher takes a name that fills this for one that was cut short.
enum { MAX_NAME = 255 };

static void report(const char *name) {
  if (*name && note('v', name))
    return;
  char path[sizeof PREFIX + MAX_NAME] = PREFIX;
  for (size_t at = 0; at < MAX_NAME && name[at]; at++)
    path[sizeof PREFIX - 1 + at] = name[at];
  int old_error = errno;
  // The watcher's answer to the empty name says whether to use the log.
  static bool has_log;
  if (syscall(SYS_faccessat, AT_FDCWD, path, F_OK) && errno == ENOENT &&
      !*name && !has_log) {
    has_log = true;
    open_log();
  }
  errno = old_error;
}

char *getenv(const char *name) {
  report(name);
  for (char **entry = environ; *name && entry && *entry; entry++) {
    size_t at = 0;
    while (name[at] && name[at] == (*entry)[at])
      at++;
    if (!name[at] && (*entry)[at] == '=')
      return *entry + at + 1;
  }
  return NULL;
}

// A watched program never gains privileges.
char *secure_getenv(const char *name) __attribute__((alias("getenv")));
char *old_secure_getenv(const char *name) __asm__("__secure_getenv")
    __attribute__((alias("getenv")));

// No variable has such a name.
struct tm *localtime(const time_t *time) {
  static struct tm fields;
  report("=local time");
  tzset();
  return localtime_r(time, &fields);
}

// The empty name tells the watcher that the program's getenv is this one. The
// pointer leaves that choice to the dynamic loader.
__attribute__((constructor)) static void greet(void) {
  char *(*volatile bound)(const char *) = getenv;
  bound("");
}
