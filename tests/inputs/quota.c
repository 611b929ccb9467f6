// Loses writes below a folder named `full`, and says so at `write`, or with AT_CLOSE only at `close`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char lost[4096];

static int is_full(int fd) {
  char link[64], path[4096] = "";
  sprintf(link, "/proc/self/fd/%d", fd);
  readlink(link, path, 4095);
  return !!strstr(path, "/full/");
}

ssize_t write(int fd, const void *bytes, size_t count) {
  if (fd < 4096 && is_full(fd))
    return AT_CLOSE ? (lost[fd] = 1, (ssize_t)count) : (errno = ENOSPC, -1);
  return ((ssize_t (*)(int, const void *, size_t))dlsym(RTLD_NEXT, "write"))(fd, bytes, count);
}

int close(int fd) {
  int result = ((int (*)(int))dlsym(RTLD_NEXT, "close"))(fd);
  if (fd >= 0 && fd < 4096 && lost[fd])
    return lost[fd] = 0, errno = EDQUOT, -1;
  return result;
}
