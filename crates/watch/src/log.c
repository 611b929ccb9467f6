// Loaded into a compiler, this makes its most frequent calls without a stop,
// and notes them for the watcher. Only a look at an old file or a missing one
// is made so: the watcher can still tell afterwards whether that has changed.
// Every other call goes to the C library, and stops.

// NOLINTBEGIN(clang-analyzer-security.insecureAPI.*): glibc has no memcpy_s.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include "log.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak canonicalize_file_name
#pragma weak dlsym

// These are as in log.rs. The kernel ignores the upper half of a descriptor,
// where the filter looks for the mark of a call that is not to stop.
#define UNWATCHED (0x6b66726dULL << 32 | (uint32_t)AT_FDCWD)
enum { LOG_START = 1 << 20, LOG_BYTES = 4 << 20 };
#define ONE_WRITER (1ULL << 32)

static struct {
  // The bytes that are taken, and above them the number of writers at work.
  uint64_t state;
  // A file is old if it last changed before this second.
  int64_t old_before;
  // A process has changed its folder, so a relative path says too little.
  uint64_t has_moved;
  char notes[];
} *shared;

static pid_t process;

// Any log lies behind the library, which is the last that is preloaded.
void open_log(void) {
  for (char **entry = environ; *entry; entry++) {
    const char *own = strrchr(*entry, ' ');
    if (strncmp(*entry, "LD_PRELOAD=", 11) != 0 || !own ||
        strncmp(own, " /proc/", 7) != 0)
      continue;
    int file = (int)syscall(SYS_openat, UNWATCHED, own + 1, O_RDWR);
    void *log = MAP_FAILED;
    if (lseek(file, 0, SEEK_END) == LOG_START + LOG_BYTES)
      log = mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                 LOG_START);
    close(file);
    process = getpid();
    shared = log == MAP_FAILED ? NULL : log;
  }
}

bool note(char kind, const char *text) {
  size_t length = strlen(text) + 1;
  size_t size = 1 + sizeof process + length;
  if (!shared || length > PATH_MAX ||
      (uint32_t)__atomic_load_n(&shared->state, __ATOMIC_RELAXED) >
          LOG_BYTES / 2)
    return false;
  char *at = shared->notes + (uint32_t)__atomic_fetch_add(&shared->state,
                                                          ONE_WRITER + size,
                                                          __ATOMIC_RELAXED);
  *at = kind;
  memcpy(at + 1, &process, sizeof process);
  memcpy(at + 1 + sizeof process, text, length);
  __atomic_fetch_sub(&shared->state, ONE_WRITER, __ATOMIC_RELEASE);
  return true;
}

// What the kernel makes up may differ for the watcher, or be gone by then.
static bool may_note(const char *path) {
  return shared && path && *path && (*path == '/' || !shared->has_moved) &&
         strncmp(path, "/proc", 5) != 0 && strncmp(path, "/dev", 4) != 0 &&
         strncmp(path, "/sys", 4) != 0;
}

// Returns 0 or an error's number.
static int examine(const char *path, struct stat *found, int flags) {
  int old_error = errno;
  int error =
      syscall(SYS_newfstatat, UNWATCHED, path, found, flags) ? errno : 0;
  errno = old_error;
  return error;
}

static int fail(int error) {
  errno = error;
  return -1;
}

int open(const char *path, int flags, ...) {
  struct stat found;
  if (!(flags & ~(O_NOCTTY | O_CLOEXEC)) && may_note(path)) {
    int error = examine(path, &found, 0);
    if (error == ENOENT && note('R', path))
      return fail(ENOENT);
    if (!error && S_ISREG(found.st_mode) &&
        found.st_ctime < shared->old_before && note('r', path))
      return (int)syscall(SYS_openat, UNWATCHED, path, flags);
  }
  bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  va_list rest;
  va_start(rest, flags);
  mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int access(const char *path, int mode) {
  struct stat found;
  if (may_note(path) && examine(path, &found, 0) == ENOENT && note('T', path))
    return fail(ENOENT);
  return (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

enum Entry { FOLDER, OTHER, LINK, MISSING, UNKNOWN };

// GCC asks about the same few folders thousands of times. A result is not kept
// if one of them is replaced meanwhile.
static enum Entry entry_at(const char *path) {
  enum { REMEMBERED = 1024 };
  static uint64_t folders[REMEMBERED];
  uint64_t hash = 14695981039346656037ULL;
  for (const char *at = path; *at; at++)
    hash = (hash ^ (unsigned char)*at) * 1099511628211ULL;
  if (folders[hash % REMEMBERED] == hash)
    return FOLDER;

  struct stat found;
  int error = may_note(path) ? examine(path, &found, AT_SYMLINK_NOFOLLOW) : -1;
  if (error)
    return error == ENOENT && note('L', path) ? MISSING : UNKNOWN;
  if (S_ISLNK(found.st_mode))
    return LINK;
  if (!note('l', path))
    return UNKNOWN;
  if (!S_ISDIR(found.st_mode))
    return OTHER;
  folders[hash % REMEMBERED] = hash;
  return FOLDER;
}

// Puts an absolute path without its links into `real`, and tells what is there.
static enum Entry resolve(const char *path, char real[PATH_MAX]) {
  enum { MOST_LINKS = 8 };
  char after_link[2][PATH_MAX];
  enum Entry last = FOLDER;
  size_t end = 0;
  for (int links = 0; *path && last == FOLDER;) {
    const char *name = path + strspn(path, "/");
    size_t length = strcspn(name, "/");
    path = name + length;
    if (length == 2 && name[0] == '.' && name[1] == '.') {
      while (end > 0 && real[--end] != '/')
        continue;
    } else if (length > 1 || (length == 1 && name[0] != '.')) {
      if (end + length + 2 > PATH_MAX)
        return UNKNOWN;
      real[end] = '/';
      memcpy(real + end + 1, name, length);
      real[end + 1 + length] = 0;
      last = entry_at(real);
      if (last != LINK) {
        end += 1 + length;
        continue;
      }
      char *rest = after_link[links % 2];
      ssize_t size = readlink(real, rest, PATH_MAX);
      if (size <= 0 || size + strlen(path) >= PATH_MAX || ++links > MOST_LINKS)
        return UNKNOWN;
      memcpy(rest + size, path, strlen(path) + 1);
      path = rest;
      end = *rest == '/' ? 0 : end;
      last = FOLDER;
    }
  }
  real[end] = 0;
  return end == 0 || (last == OTHER && *path) ? UNKNOWN : last;
}

char *realpath(const char *path, char *out) {
  char real[PATH_MAX];
  enum Entry last =
      may_note(path) && *path == '/' ? resolve(path, real) : UNKNOWN;
  if (last == MISSING) {
    errno = ENOENT;
    return NULL;
  }
  if (last != UNKNOWN)
    return out ? memcpy(out, real, strlen(real) + 1) : strdup(real);

  // An old glibc has no dlsym of its own, and other C libraries lack this.
  if (!canonicalize_file_name)
    return ((typeof(&realpath))dlsym(RTLD_NEXT, "realpath"))(path, out);
  char *found = canonicalize_file_name(path);
  if (!found || !out)
    return found;
  bool fits = strlen(found) < PATH_MAX;
  if (fits)
    memcpy(out, found, strlen(found) + 1);
  free(found);
  errno = fits ? errno : ENAMETOOLONG;
  return fits ? out : NULL;
}

// A program that was built with _FORTIFY_SOURCE calls this.
char *checked_realpath(const char *path, char *out,
                       size_t room) __asm__("__realpath_chk");
char *checked_realpath(const char *path, char *out, size_t room) {
  if (room < PATH_MAX)
    abort();
  return realpath(path, out);
}
// NOLINTEND(clang-analyzer-security.insecureAPI.*)
