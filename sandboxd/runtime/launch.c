/* Two steps of a restore that run on the host, where starting Python would take longer than the restore.
 *
 *   launch merge PROGRAM...   run a program with its memory, and its descendants', offered to KSM
 *   launch loopback           an OCI hook: bring the container's loopback up, before CRIU restores its sockets
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#ifndef PR_SET_MEMORY_MERGE
#define PR_SET_MEMORY_MERGE 67
#endif

static int loopback(void) {
    char state[8192] = "", path[64];
    char *pid = fread(state, 1, sizeof state - 1, stdin) ? strstr(state, "\"pid\":") : NULL;
    if (!pid) return -1;
    sprintf(path, "/proc/%d/ns/net", atoi(pid + strlen("\"pid\":")));
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    return setns(open(path, O_RDONLY), CLONE_NEWNET) || ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &up);
}

int main(int count, char **words) {
    if (count > 2 && !strcmp(words[1], "merge")) {
        prctl(PR_SET_MEMORY_MERGE, 1, 0, 0, 0);
        execv(words[2], words + 2);
    } else if (!loopback()) {
        return 0;
    }
    perror("sandboxd's launch");
    return 1;
}
