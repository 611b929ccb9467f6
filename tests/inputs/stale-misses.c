// A preloaded library that behaves as an NFS client does: a path that was missing once stays missing for this process,
// until the process opens the path's folder. It applies to paths that hold the text of STALE_MISSES.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MISSES = 256 };
static char *misses[MAX_MISSES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Other machines' processes are not affected.
__attribute__((constructor)) static void start(void) { unsetenv("LD_PRELOAD"); }

static int is_remembered(const char *path) {
  int found = 0;
  pthread_mutex_lock(&lock);
  for (int at = 0; at < MAX_MISSES; at++)
    found |= misses[at] && !strcmp(misses[at], path);
  pthread_mutex_unlock(&lock);
  if (found)
    errno = ENOENT;
  return found;
}

static int note(const char *path, int result, int is_open) {
  int error = errno, is_new = result < 0 && error == ENOENT && strstr(path, getenv("STALE_MISSES"));
  size_t length = strlen(path);
  pthread_mutex_lock(&lock);
  for (int at = 0; at < MAX_MISSES; at++) {
    if (is_new && !misses[at]) {
      misses[at] = strdup(path);
      is_new = 0;
    } else if (is_open && misses[at] && !strncmp(misses[at], path, length) &&
               strrchr(misses[at], '/') == misses[at] + length) {
      misses[at] = NULL;
    }
  }
  pthread_mutex_unlock(&lock);
  errno = error;
  return result;
}

int open_stale(const char *path, int flags, int mode) __asm__("open64");
int open_stale(const char *path, int flags, int mode) {
  int (*real)(const char *, int, int) = dlsym(RTLD_NEXT, "open64");
  return !(flags & O_CREAT) && is_remembered(path) ? -1 : note(path, real(path, flags, mode), 1);
}

int statx_stale(int folder, const char *path, int flags, unsigned mask, void *found) __asm__("statx");
int statx_stale(int folder, const char *path, int flags, unsigned mask, void *found) {
  int (*real)(int, const char *, int, unsigned, void *) = dlsym(RTLD_NEXT, "statx");
  if (!path)
    return real(folder, path, flags, mask, found);
  return is_remembered(path) ? -1 : note(path, real(folder, path, flags, mask, found), 0);
}
