/* PID 1 of every sandbox. It starts commands, and keeps their IDs, status and output in its own memory.
 * So a checkpoint holds them, a rollback forgets them, and neither sandboxd nor a full disk can lose them.
 *
 * It is static C so that it runs in any image, and adds next to nothing to a checkpoint. guest.py is its client.
 * A connection carries one request, of NUL-terminated fields, and one reply: a line of JSON, then raw bytes.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    REMEMBERED = 4096, /* Commands, and so the window in which an ID is not started twice. */
    WITH_OUTPUT = 32,  /* Ended commands whose output is kept. */
    OPEN = 256,        /* Commands that run, or whose children still hold their pipes. */
    CLIENTS = 128,
    RING = 1 << 20,
    PIECE = 64 << 10,
    REQUEST = 160 << 10,
    TAGS = 1 << 30,
    KILL_MS = 5000,
};
#define MIN(a, b) ((a) < (b) ? (a) : (b))

struct stream {
    int fd;      /* -1 once closed. */
    bool sealed; /* The command's output is complete. What its children write later is thrown away. */
    char *ring;
    long start, end; /* The offsets that the ring holds. */
    long asked;      /* The furthest that any reader has come. */
};

struct command {
    char id[104];
    long number, deadline, ended_at;
    long kill_until; /* Set while its descendants are being ended. */
    pid_t pid;       /* 0 once it has ended. */
    int status, input;
    bool background, terminal, timed_out;
    struct stream streams[2];
};

struct client {
    int fd;
    struct command *awaited; /* Set while it waits for output. */
    long offsets[2];
};

static struct command commands[REMEMBERED];
static struct client clients[CLIENTS];
static int command_count, client_count;
static long started;
static char request[REQUEST + 1], *cursor, *request_end, answer[2 * PIECE + 1024];

#define EACH_COMMAND(c) for (struct command *c = commands; c < commands + command_count; c++)

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void shut(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

static char *field(void) {
    char *text = cursor;
    cursor = MIN(cursor + strlen(cursor) + 1, request_end);
    return text;
}

static long number(void) { return atol(field()); }

/* Replies */

static void send_answer(struct client *client, size_t length) {
    send(client->fd, answer, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    shut(&client->fd);
}

static void reply(struct client *client, const char *format, ...) {
    va_list values;
    va_start(values, format);
    send_answer(client, vsprintf(answer, format, values));
    va_end(values);
}

static void refuse(struct client *client, int error) { reply(client, "{\"errno\":%d}", error); }

static int describe(char *out, struct command *c) {
    return sprintf(out, "{\"id\":\"%s\",\"exit_code\":%d,\"timed_out\":%d,\"background\":%d}", c->id,
                   c->pid ? -1 : c->status, c->timed_out, c->background);
}

/* Answers a reader if there is news for it, or if `anyway`. */
static void offer_output(struct client *client, bool anyway) {
    struct command *c = client->awaited;
    long from[2], length[2];
    bool last = !c->pid && !c->kill_until;
    for (int i = 0; i < 2; i++) {
        struct stream *s = &c->streams[i];
        from[i] = MIN(client->offsets[i] < s->start ? s->start : client->offsets[i], s->end);
        length[i] = MIN(s->end - from[i], PIECE);
        last = last && s->sealed && from[i] + length[i] == s->end;
    }
    if (!(anyway || last || length[0] || length[1])) return;
    long size = sprintf(answer, "{\"offsets\":[%ld,%ld],\"split\":%ld,\"exit_code\":%d,\"timed_out\":%d}\n", from[0],
                        from[1], length[0], last ? c->status : -1, c->timed_out);
    for (int i = 0; i < 2; i++)
        for (long at = from[i]; at < from[i] + length[i]; at++) answer[size++] = c->streams[i].ring[at % RING];
    send_answer(client, size);
}

/* Output */

/* A foreground command waits for its reader, as on a pipe. A background one overwrites its oldest output. */
static long room(struct command *c, struct stream *s) {
    return c->background || s->sealed ? RING : RING - (s->end - s->asked);
}

/* Returns whether there may be more to read. */
static bool absorb(struct command *c, struct stream *s) {
    long at = s->end % RING, most = MIN(room(c, s), MIN(RING - at, PIECE));
    long got = read(s->fd, s->sealed ? answer : s->ring + at, most);
    if (got > 0 && !s->sealed) {
        s->end += got;
        if (s->end - s->start > RING) s->start = s->end - RING;
    }
    if (got == 0 || (got < 0 && errno != EAGAIN)) shut(&s->fd);
    return got > 0;
}

/* An ended command's output is complete when its pipe runs dry, or when only a child can be keeping it full. */
static void seal(struct command *c, struct stream *s) {
    for (long limit = s->end + RING / 2; !s->sealed && (s->fd < 0 || room(c, s));)
        s->sealed = s->fd < 0 || !absorb(c, s) || s->end > limit;
}

static void drop_output(struct command *c) {
    for (struct stream *s = c->streams; s < c->streams + 2; s++) {
        if (s->ring) munmap(s->ring, RING);
        s->ring = NULL, s->start = s->end, s->sealed = true;
    }
}

static void drop_oldest_output(void) {
    struct command *oldest = NULL;
    int count = 0;
    EACH_COMMAND(c) if (!c->pid && c->streams[0].ring) {
        count++;
        if (!oldest || c->ended_at < oldest->ended_at) oldest = c;
    }
    if (count > WITH_OUTPUT) drop_output(oldest);
}

/* Running a command. It is tagged by its limit of file locks, which Linux does not enforce and every descendant
 * inherits, whatever its session, user or environment. A subreaper would do as well, but CRIU cannot restore the
 * daemons that one has adopted. */

static int exit_code(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

static _Noreturn void fail(const char *action, const char *what, int status) {
    dprintf(2, "Cannot %s %s: %s\n", action, what, strerror(errno));
    _exit(status);
}

static _Noreturn void execute(struct command *c, int fds[3]) {
    for (int fd = 0; fd < 3; fd++) dup2(fds[fd], fd);
    for (int fd = 3; fd < 4 * OPEN + CLIENTS; fd++) close(fd);
    setrlimit(RLIMIT_LOCKS, &(struct rlimit){TAGS + c->number, TAGS + c->number});
    uid_t uid = number();
    gid_t gid = number();
    char *cwd = field();
    long count = number(), n = 0;
    char **words = calloc(request_end - cursor + 2, sizeof *words);
    for (; cursor < request_end; n++) words[n + (n >= count)] = field();

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    if (c->terminal) ioctl(0, TIOCSCTTY, 0);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC); /* So that init is the last to go. */
    dprintf(score, "500");
    for (int fd = 0; fd < 3; fd++) (void)!fchown(fd, uid, gid); /* So that it can open /dev/stdout. */
    if (setgroups(0, NULL) || setgid(gid) || setuid(uid)) fail("become", "that user", 126);
    if (chdir(cwd)) fail("enter", cwd, 126);
    environ = words + count + 1;
    execvp(words[0], words);
    fail("run", words[0], errno == ENOENT ? 127 : 126);
}

static long tag_of(const char *pid) {
    char path[300], limits[2048] = "";
    snprintf(path, sizeof path, "/proc/%s/limits", pid);
    int fd = open(path, O_RDONLY);
    char *line = read(fd, limits, sizeof limits - 1) > 0 ? strstr(limits, "Max file locks") : NULL;
    shut(&fd);
    return line ? atol(line + strlen("Max file locks")) : 0;
}

/* Returns whether it found any, in which case they may have had more children meanwhile. */
static bool kill_descendants(struct command *c) {
    bool found = c->pid && !kill(c->pid, SIGKILL);
    DIR *processes = opendir("/proc");
    for (struct dirent *each; processes && (each = readdir(processes));) {
        pid_t pid = atoi(each->d_name);
        if (pid <= 1 || tag_of(each->d_name) != TAGS + c->number) continue;
        pid_t group = getpgid(pid);
        if (group > 1) kill(-group, SIGKILL); /* At one stroke, which a fork bomb cannot outrun. */
        found |= !kill(pid, SIGKILL);
    }
    if (processes) closedir(processes);
    return found;
}

static bool is_open(struct command *c) { return c->pid || c->streams[0].fd >= 0 || c->streams[1].fd >= 0; }

static struct command *free_slot(void) {
    struct command *oldest = NULL;
    int open = 0;
    EACH_COMMAND(c) {
        open += is_open(c);
        if (!is_open(c) && (!oldest || c->number < oldest->number)) oldest = c;
    }
    return open >= OPEN ? NULL : command_count < REMEMBERED ? commands + command_count : oldest;
}

static void resize(int terminal) {
    struct winsize size = {0};
    size.ws_row = number();
    size.ws_col = number();
    ioctl(terminal, TIOCSWINSZ, &size);
}

/* Sets the command's ends of its standard streams in `theirs`, and ours in `c`. */
static bool connect_streams(struct command *c, int theirs[3], const char *flags) {
    int ends[2];
    if (c->terminal) {
        c->streams[0].fd = open("/dev/ptmx", O_RDWR | O_NOCTTY);
        if (unlockpt(c->streams[0].fd)) return false;
        c->input = dup(c->streams[0].fd);
        return (theirs[0] = open(ptsname(c->input), O_RDWR | O_NOCTTY)) >= 0 && (theirs[1] = dup(theirs[0])) >= 0 &&
               (theirs[2] = dup(theirs[0])) >= 0;
    }
    if (!strchr(flags, 'i')) theirs[0] = open("/dev/null", O_RDONLY);
    else if (!pipe(ends)) theirs[0] = ends[0], c->input = ends[1];
    if (!pipe(ends)) theirs[1] = ends[1], c->streams[0].fd = ends[0];
    if (strchr(flags, 'm')) theirs[2] = dup(theirs[1]);
    else if (!pipe(ends)) theirs[2] = ends[1], c->streams[1].fd = ends[0];
    return theirs[0] >= 0 && theirs[1] >= 0 && theirs[2] >= 0;
}

static int start(const char *id, struct command **result) {
    struct command *slot = free_slot(), c = {.input = -1, .streams = {{.fd = -1}, {.fd = -1}}};
    if (!slot) return EMFILE;
    char *flags = field();
    long timeout = number();
    snprintf(c.id, sizeof c.id, "%s", id);
    c.number = ++started, c.deadline = timeout ? now_ms() + timeout : 0;
    c.background = strchr(flags, 'b'), c.terminal = strchr(flags, 't');

    int theirs[3] = {-1, -1, -1};
    bool ready = connect_streams(&c, theirs, flags);
    for (struct stream *s = c.streams; ready && s < c.streams + 2; s++) {
        s->ring = mmap(NULL, RING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (!(ready = s->ring != MAP_FAILED)) s->ring = NULL;
        else madvise(s->ring, RING, MADV_DONTFORK);
        fcntl(s->fd, F_SETFL, O_NONBLOCK);
    }
    if (ready) {
        fcntl(c.input, F_SETFL, O_NONBLOCK);
        resize(c.input);
        if (!(c.pid = fork())) execute(&c, theirs);
    }
    int error = c.pid > 0 ? 0 : errno;
    for (int fd = 0; fd < 3; fd++) shut(&theirs[fd]);
    if (error) {
        shut(&c.input), shut(&c.streams[0].fd), shut(&c.streams[1].fd), drop_output(&c);
        return error;
    }
    if (slot == commands + command_count) command_count++;
    drop_output(slot);
    *slot = c, *result = slot;
    return 0;
}

static void reap(void) {
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        EACH_COMMAND(c) if (c->pid == ended) {
            c->pid = 0, c->status = exit_code(status), c->ended_at = now_ms();
            shut(&c->input);
            drop_oldest_output();
        }
}

/* Requests */

static void list(struct client *client) {
    long size = sprintf(answer, "{\"commands\":[");
    EACH_COMMAND(c) if (c->pid || c->streams[0].ring) {
        size += describe(answer + size, c);
        answer[size++] = ',';
    }
    size -= answer[size - 1] == ',';
    send_answer(client, size + sprintf(answer + size, "]}"));
}

static void write_input(struct client *client, struct command *c) {
    bool closes = number();
    long length = request_end - cursor;
    if (c->input < 0) return refuse(client, EPIPE);
    long written = length ? write(c->input, cursor, length) : 0;
    if (written < 0 && errno != EAGAIN) return refuse(client, errno);
    if (closes && written == length) {
        if (c->terminal) (void)!write(c->input, "\4", 1);
        else shut(&c->input);
    }
    reply(client, "{\"written\":%ld}", written < 0 ? 0 : written);
}

static void serve(struct client *client) {
    long size = recv(client->fd, request, REQUEST, MSG_DONTWAIT);
    if (size <= 0 || client->awaited) return shut(&client->fd);
    cursor = request, request_end = request + size, *request_end = '\0';
    char *operation = field(), *id = field();
    if (!strcmp(operation, "list")) return list(client);
    if (!strcmp(operation, "quiesce")) { /* CRIU cannot dump a connection that leads out of the sandbox. */
        for (struct client *each = clients; each < clients + client_count; each++)
            if (each->fd >= 0 && each->awaited) offer_output(each, true);
        return reply(client, "{}");
    }

    struct command *found = NULL;
    EACH_COMMAND(c) if (!strcmp(c->id, id)) found = c;
    int error = found ? 0 : strcmp(operation, "start") ? ESRCH : start(id, &found);
    if (error) return refuse(client, error);
    if (!strcmp(operation, "write")) return write_input(client, found);
    if (!strcmp(operation, "read")) {
        client->awaited = found;
        for (int i = 0; i < 2; i++) {
            struct stream *s = &found->streams[i];
            client->offsets[i] = number();
            if (client->offsets[i] > s->asked) s->asked = MIN(client->offsets[i], s->end);
        }
        if (!number()) offer_output(client, true);
        return;
    }
    if (!strcmp(operation, "resize")) resize(found->input);
    if (!strcmp(operation, "signal")) {
        int signal = number();
        if (signal == SIGKILL) found->kill_until = now_ms() + KILL_MS;
        else if (found->pid && kill(-found->pid, signal)) kill(found->pid, signal);
    }
    send_answer(client, describe(answer, found));
}

static void admit(int listener) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    int fd = accept(listener, NULL, NULL);
    /* Only a process from outside the sandbox has no PID in here. */
    if (fd >= 0 && !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) && !peer.pid)
        clients[client_count++] = (struct client){.fd = fd};
    else shut(&fd);
}

/* Ends the commands that are to end, and returns how soon it must be called again. */
static int enforce_deadlines(void) {
    long now = now_ms(), wait = 3600 * 1000;
    EACH_COMMAND(c) {
        if (c->pid && c->deadline && !c->timed_out) {
            if ((c->timed_out = c->deadline <= now)) c->kill_until = now + KILL_MS;
            else wait = MIN(wait, c->deadline - now);
        }
        if (c->kill_until) wait = MIN(wait, 1);
        if (c->kill_until && (!kill_descendants(c) || now > c->kill_until)) c->kill_until = 0;
    }
    return wait;
}

static void turn(int listener, int signals) {
    struct pollfd fds[2 + CLIENTS + 2 * OPEN] = {{signals, POLLIN, 0}, {client_count < CLIENTS ? listener : -1, POLLIN, 0}};
    int count = 2, served = client_count;
    for (int i = 0; i < served; i++) fds[count++] = (struct pollfd){clients[i].fd, POLLIN, 0};
    EACH_COMMAND(c) for (struct stream *s = c->streams; s < c->streams + 2; s++)
        if (s->fd >= 0 && room(c, s)) fds[count++] = (struct pollfd){s->fd, POLLIN, 0};
    poll(fds, count, enforce_deadlines());

    count = 2 + served;
    EACH_COMMAND(c) for (struct stream *s = c->streams; s < c->streams + 2; s++)
        if (s->fd >= 0 && room(c, s) && fds[count++].revents) absorb(c, s);
    if (fds[0].revents && read(signals, answer, sizeof answer) > 0) reap();
    for (int i = 0; i < served; i++)
        if (fds[2 + i].revents && clients[i].fd >= 0) serve(&clients[i]);
    EACH_COMMAND(c) if (!c->pid) seal(c, &c->streams[0]), seal(c, &c->streams[1]);
    for (int i = client_count - 1; i >= 0; i--) {
        if (clients[i].fd >= 0 && clients[i].awaited) offer_output(&clients[i], false);
        if (clients[i].fd < 0) clients[i] = clients[--client_count];
    }
    if (fds[1].revents) admit(listener);
}

int main(void) {
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < 3; fd++) dup2(null, fd);
    close(null);
    /* A huge page that is barely used is still dumped and restored whole. Every command inherits this. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);

    /* Blocked, so that SIGCHLD comes through a descriptor, and a closed pipe does not end init. */
    sigset_t all, children;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    int signals = signalfd(-1, &children, SFD_NONBLOCK);

    struct sockaddr_un address = {AF_UNIX, "\0sandboxd-init-1"};
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address.sun_path + 1);
    if (signals < 0 || bind(listener, (struct sockaddr *)&address, size) || listen(listener, 1024)) return 1;
    for (;;) turn(listener, signals);
}
