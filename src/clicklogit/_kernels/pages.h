/* What the system can say and do about pages of memory. Elsewhere, these do nothing. */
#ifndef CLICKLOGIT_PAGES_H
#define CLICKLOGIT_PAGES_H

#include <stdint.h>
#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>
static inline void cl_trim_heap(void) { malloc_trim(0); }
/* The most to which glibc would raise these by itself, as it sees large arrays freed. */
static inline void cl_keep_freed_pages(void) {
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
}
#else
static inline void cl_trim_heap(void) {}
static inline void cl_keep_freed_pages(void) {}
#endif

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
static inline int cl_is_paged_out(const void *address) {
    unsigned char present = 1;
    uintptr_t page = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    return mincore((void *)page, 1, &present) == 0 && !(present & 1);
}
#else
static inline int cl_is_paged_out(const void *address) { return address == NULL; }
#endif

#endif
