// What a tool notes in memory that it shares with the watcher, in place of a
// stop. log.rs has the other side.

#include <stdbool.h>

#define PRIVATE __attribute__((visibility("hidden")))

// Call this once, if the watcher allows it.
PRIVATE void open_log(void);

// Returns false if there is no log, or it is full. The watcher must then be
// told by a system call.
PRIVATE bool note(char kind, const char *text);
