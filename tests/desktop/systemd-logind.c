/* As much of logind as KWin needs: it opens a card only through logind's D-Bus interface.
 * It has the real program's name, because otop knows a seat manager by that. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <systemd/sd-bus.h>

#define SESSION "/org/freedesktop/login1/session/only"
#define SEAT "/org/freedesktop/login1/seat/seat0"

/* The descriptor stays open here too, as it does in the real logind. */
static int take_device(sd_bus_message *call)
{
	unsigned int major, minor;
	char path[64];
	int descriptor;
	int error = sd_bus_message_read(call, "uu", &major, &minor);

	if (error < 0)
		return error;
	snprintf(path, sizeof(path), "/dev/dri/card%u", minor);
	descriptor = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (descriptor < 0)
		return -errno;
	return sd_bus_reply_method_return(call, "hb", descriptor, 0);
}

static int get_property(sd_bus_message *call)
{
	const char *interface, *name;
	int error = sd_bus_message_read(call, "ss", &interface, &name);

	if (error < 0)
		return error;
	if (!strcmp(name, "Active"))
		return sd_bus_reply_method_return(call, "v", "b", 1);
	if (!strcmp(name, "VTNr"))
		return sd_bus_reply_method_return(call, "v", "u", 1);
	if (!strcmp(name, "Seat"))
		return sd_bus_reply_method_return(call, "v", "(so)", "seat0", SEAT);
	return -ENOENT;
}

static int answer(sd_bus_message *call, void *data, sd_bus_error *error)
{
	const char *method = sd_bus_message_get_member(call);

	if (!strcmp(method, "GetSession"))
		return sd_bus_reply_method_return(call, "o", SESSION);
	if (!strcmp(method, "TakeDevice"))
		return take_device(call);
	if (!strcmp(method, "Get"))
		return get_property(call);
	return sd_bus_reply_method_return(call, "");
}

int main(void)
{
	sd_bus *bus;

	if (sd_bus_open_system(&bus) < 0 || sd_bus_add_fallback(bus, NULL, "/", answer, NULL) < 0 ||
	    sd_bus_request_name(bus, "org.freedesktop.login1", 0) < 0) {
		fprintf(stderr, "cannot be logind on the system bus\n");
		return 1;
	}
	for (;;) {
		int handled = sd_bus_process(bus, NULL);

		if (handled < 0 || (handled == 0 && sd_bus_wait(bus, UINT64_MAX) < 0))
			return 1;
	}
}
