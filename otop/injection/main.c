/*
 * Starts the tracing, and runs the thread that sends its results to otop.
 *
 * Nothing here may harm the program. It prints nothing, takes no signal, and waits for otop only
 * on its own thread. Whatever fails, the program runs on without tracing.
 */
#include "injection.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SEND_EVERY_NS (50 * MILLISECOND_NS)
/* A program that is ending waits for this long at most for its last kernels to be sent. */
#define LONGEST_FAREWELL_NS SECOND_NS
#define MOST_DEVICES 64

static const int traced_kinds[] = { CUPTI_KERNEL, CUPTI_COPY, CUPTI_FILL, CUPTI_PEER_COPY };
#define TRACED_KINDS (sizeof(traced_kinds) / sizeof(*traced_kinds))

static int connection = -1;
/* The program may close any descriptor, and open something else under its number. */
static ino_t connection_inode;
/* The process that has the thread. A fork has none. */
static pid_t sender_pid;
static sem_t is_ending;
static sem_t has_finished;
/* Whether CUPTI told the time by our clock at the start. */
static bool had_our_clock;

static bool still_has_connection(void)
{
	struct stat status;

	return !fstat(connection, &status) && S_ISSOCK(status.st_mode) &&
	       status.st_ino == connection_inode;
}

/* otop's socket is in the folder of this library. */
static bool connect_to_otop(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat status;
	Dl_info self;
	int length;

	if (!dladdr(&connection, &self))
		return false;
	length = basename(self.dli_fname) - self.dli_fname;
	snprintf(address.sun_path, sizeof(address.sun_path), "%.*ssocket", length, self.dli_fname);
	connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (connection < 0)
		return false;
	if (connect(connection, (struct sockaddr *)&address, sizeof(address)) ||
	    fstat(connection, &status)) {
		close(connection);
		return false;
	}
	connection_inode = status.st_ino;
	return true;
}

static void disconnect(void)
{
	if (still_has_connection())
		close(connection);
}

/* Returns false if otop is gone. */
static bool send_outbox(void)
{
	size_t length;
	const uint8_t *bytes = outbox_take(&length);

	while (length) {
		struct pollfd room = { .fd = connection, .events = POLLOUT };
		ssize_t sent;

		if (!still_has_connection())
			return false;
		sent = send(connection, bytes, length, MSG_NOSIGNAL);
		if (sent >= 0) {
			bytes += sent;
			length -= sent;
		} else if (errno == EAGAIN || errno == EINTR) {
			poll(&room, 1, SEND_EVERY_NS / MILLISECOND_NS);
		} else {
			return false;
		}
	}
	return true;
}

static void post_hello(void)
{
	const char *variables[] = { "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID" };
	struct hello hello = { .rank = -1 };

	for (size_t index = 0; index < sizeof(variables) / sizeof(*variables); index++) {
		const char *value = getenv(variables[index]);

		if (value && sscanf(value, "%d", &hello.rank) == 1)
			break;
	}
	snprintf(hello.name, sizeof(hello.name), "%s", program_invocation_short_name);
	outbox_post(HELLO, &hello, sizeof(hello));
}

static void post_trouble(enum trouble_kind kind, int code)
{
	struct trouble trouble = { .kind = kind, .code = code };

	outbox_post(TROUBLE, &trouble, sizeof(trouble));
}

/* Says which GPU each of CUDA's numbers stands for. This fails until the driver has started. */
static bool post_devices(void)
{
	int (*get_count)(int *) = driver_function("cuDeviceGetCount");
	int (*get_handle)(int *, int) = driver_function("cuDeviceGet");
	int (*get_uuid)(uint8_t *, int) = driver_function("cuDeviceGetUuid");
	int (*get_address)(char *, int, int) = driver_function("cuDeviceGetPCIBusId");
	int count = 0;

	if (!get_count || !get_handle || !get_uuid || !get_address || get_count(&count))
		return false;
	for (int number = 0; number < count && number < MOST_DEVICES; number++) {
		struct device device = { .number = number };
		int handle;

		if (get_handle(&handle, number))
			continue;
		get_uuid(device.uuid, handle);
		get_address(device.address, sizeof(device.address), handle);
		outbox_post(DEVICE, &device, sizeof(device));
	}
	return true;
}

static bool has_our_clock(void)
{
	uint64_t before_ns = now_ns();
	uint64_t told_ns = 0;

	return !cupti.timestamp(&told_ns) && before_ns <= told_ns && told_ns <= now_ns();
}

/* CUPTI has one user at a time, and does not tell the old one. torch.profiler brings its clock. */
static bool is_taken_over(void)
{
	return had_our_clock && !has_our_clock();
}

/* Has CUPTI return its buffers, and says how far that has got. */
static void collect(bool is_last)
{
	struct progress progress = { .sent_until_ns = now_ns() };
	uint64_t oldest_ns;

	cupti.flush(is_last);
	records_count_cuptis_drops();
	oldest_ns = records_oldest_buffer_ns();
	if (oldest_ns && oldest_ns < progress.sent_until_ns)
		progress.sent_until_ns = oldest_ns;
	progress.dropped = records_dropped();
	outbox_post(PROGRESS, &progress, sizeof(progress));
	/* A forced flush returns every buffer, so one that is missing went to someone else. */
	if (is_last && oldest_ns)
		post_trouble(TAKEN_OVER, 0);
}

/* Returns false if the time ran out. */
static bool wait_for(sem_t *event, uint64_t length_ns)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	length_ns += until.tv_nsec;
	until.tv_sec += length_ns / SECOND_NS;
	until.tv_nsec = length_ns % SECOND_NS;
	while (sem_timedwait(event, &until))
		if (errno != EINTR)
			return false;
	return true;
}

static void stop_tracing(void)
{
	records_stop();
	for (size_t index = 0; index < TRACED_KINDS; index++)
		cupti.disable(traced_kinds[index]);
}

static void *send_until_the_end(void *unused)
{
	bool knows_devices = false;
	bool is_last = false;

	pthread_setname_np(pthread_self(), "otop-kernels");
	while (!is_last) {
		is_last = wait_for(&is_ending, SEND_EVERY_NS);
		if (!knows_devices)
			knows_devices = post_devices();
		if (is_taken_over()) {
			/* What is enabled is the new user's now, so CUPTI is left alone. */
			post_trouble(TAKEN_OVER, 0);
			is_last = true;
		} else {
			collect(is_last);
		}
		if (is_last)
			outbox_post(GOODBYE, NULL, 0);
		if (!send_outbox() && !is_last) {
			stop_tracing();
			break;
		}
	}
	records_stop();
	disconnect();
	sem_post(&has_finished);
	return unused;
}

static void at_exit(void)
{
	if (getpid() != sender_pid)
		return;
	sem_post(&is_ending);
	wait_for(&has_finished, LONGEST_FAREWELL_NS);
}

/* A fork cannot use its parent's CUDA, and its copy of the socket would hide the parent's end. */
static void in_fork(void)
{
	records_stop();
	disconnect();
}

/* Returns 0, or CUPTI's code for the error. */
static int start_cupti(void)
{
	int status = cupti.register_clock(now_ns);

	if (!status)
		status = cupti.register_buffers(records_request, records_return);
	if (status)
		return status;
	/* Without this, a kernel only lacks the time at which it was queued. */
	cupti.enable_queue_times(true);
	for (size_t index = 0; !status && index < TRACED_KINDS; index++)
		status = cupti.enable(traced_kinds[index]);
	if (status)
		stop_tracing();
	else
		had_our_clock = has_our_clock();
	return status;
}

/* The thread blocks all signals, so that none that is meant for the program goes to it. */
static bool start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;
	int error;

	sem_init(&is_ending, 0, 0);
	sem_init(&has_finished, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&thread, NULL, send_until_the_end, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (error)
		return false;
	pthread_detach(thread);
	sender_pid = getpid();
	pthread_atfork(NULL, NULL, in_fork);
	atexit(at_exit);
	return true;
}

/* Returns false, with a message in the outbox, if nothing will be traced. */
static bool start_tracing(void)
{
	int trouble = cupti_load();
	int status;

	if (trouble) {
		post_trouble(trouble, 0);
		return false;
	}
	status = start_cupti();
	if (status) {
		post_trouble(REFUSED, status);
		return false;
	}
	if (!start_thread()) {
		stop_tracing();
		post_trouble(NO_RESOURCES, 0);
		return false;
	}
	return true;
}

static void start(void)
{
	if (!outbox_create() || !connect_to_otop())
		return;
	post_hello();
	/* These few bytes always fit into a new socket, so the program does not wait here. */
	if (send_outbox() && start_tracing())
		return;
	outbox_post(GOODBYE, NULL, 0);
	send_outbox();
	disconnect();
}

/* NVIDIA's driver calls this from cuInit, and takes 1 for success. */
__attribute__((visibility("default"))) int InitializeInjection(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int programs_errno = errno;

	pthread_once(&once, start);
	/* A failed search for a library must not look like an error of the program's own. */
	dlerror();
	errno = programs_errno;
	return 1;
}
