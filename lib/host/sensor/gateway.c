#include "host/sensor/gateway.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <castsign/files.h>

#include "core/sensor/serial.h"
#include "host/oracle/client.h"
#include "host/report.h"
#include "host/sensor/devices.h"
#include "host/sensor/output.h"
#include "scheme/error.h"

#define HOLD_DEFAULT (2 * CS_SECOND)
#define REOPEN_PERIOD (250 * CS_MILLISECOND)
#define NOTICE_PERIOD (60 * CS_SECOND)
#define HOLD_BUFFER ((size_t)8 << 20)

enum {
    EVENTS_MAX = 16,
    DATAGRAMS_AT_ONCE = 256,
    READS_AT_ONCE = 16,
    BYTES_AT_ONCE = 4096,
};

struct input {
    char *name;
    struct cs_port port;
    int fd;
    struct cs_error problem; /* why it is closed */
    uint64_t frames, noise;
    uint32_t dropped;
    const char *notice;   /* from a board that refuses to sign */
    uint64_t next_notice; /* when one may be logged again */
    struct cs_serial_reader reader;
};

struct cs_sensors {
    struct cs_sensors_options options; /* only its plain values and callbacks last */
    struct input *inputs;
    char **patterns;
    size_t input_count, pattern_count;
    int epoll;
    uint64_t next_reopen, written, needed_serial;
    struct cs_time now;
    struct cs_verifier *verifier;
    struct cs_oracle_client *oracle;
    struct cs_sensor_output output;
    struct cs_sensor_devices devices;
    struct cs_counters turned_away, totals; /* before the verifier; with it */
};

__attribute__((format(printf, 2, 3))) static void say(const struct cs_sensors *self,
                                                      const char *format, ...)
{
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (self->options.log)
        self->options.log(self->options.user, text);
}

bool cs_sensors_done(const struct cs_sensors *self)
{
    return self->options.limit && self->written >= self->options.limit;
}

/* Every reading moves a floor. The verifier's waits are put off, and its lines with them, so that
 * all of one turn's readings share one wait for the disk. */
static uint64_t store_floor(void *user, const struct cs_floor *floor)
{
    const struct cs_floor_store *floors = &((struct cs_sensors *)user)->options.floors;

    return floors->store(floors->user, floor);
}

static void put_off_wait(void *user, uint64_t serial)
{
    ((struct cs_sensors *)user)->needed_serial = serial;
}

static void release_lines(struct cs_sensors *self)
{
    const struct cs_floor_store *floors = &self->options.floors;
    int before = self->output.failure;

    if (self->needed_serial && floors->wait)
        floors->wait(floors->user, self->needed_serial);
    self->needed_serial = 0;
    cs_sensor_output_flush(&self->output, self->now.steady);
    if (self->output.failure && !before && self->output.failure != -EPIPE)
        say(self, "readings are being lost: cannot write: %s", strerror(-self->output.failure));
}

static void write_line(struct cs_sensors *self, const struct input *input, json_t *line)
{
    if (!cs_sensor_output_queue(&self->output, line, input->name, self->now.utc))
        release_lines(self);
}

static void reject(struct cs_sensors *self, const struct input *input, enum cs_counter verdict,
                   const struct cs_device *claimed)
{
    if (self->options.rejected && !cs_sensors_done(self))
        write_line(self, input, cs_sensor_line_rejected(verdict, claimed));
}

static void on_output(void *user, const struct cs_output *output)
{
    struct cs_sensors *self = user;
    struct input *input = &self->inputs[output->frame.link];
    struct cs_readings readings;

    if (output->kind != CS_OUTPUT_DATA) {
        reject(self, input, output->verdict, output->claimed);
        return;
    }
    bool ours = cs_readings_read(&readings, output->payload, output->payload_size);
    size_t count = ours ? readings.count : 1;
    input->notice = NULL;
    cs_sensor_devices_note(&self->devices, output->block, ours ? readings.first : output->sequence,
                           count, self->now);
    for (size_t i = 0; i < count && !cs_sensors_done(self); i++, self->written++)
        write_line(self, input, cs_sensor_line_verified(output, ours ? &readings : NULL, i));
}

static void on_event(void *user, const struct cs_event *event)
{
    if (event->text)
        say(user, "%s", event->text);
}

static void take_notice(struct cs_sensors *self, struct input *input, uint8_t fault)
{
    static const char *const faults[] = {
        [CS_FAULT_NOT_PROVISIONED] = "its image was not provisioned",
        [CS_FAULT_NO_STATE] = "its store holds no state for its key",
        [CS_FAULT_STORE] = "its store does not work",
        [CS_FAULT_EXHAUSTED] = "its key is exhausted",
    };

    input->notice = fault < CS_COUNT(faults) ? faults[fault] : "its reason is unknown";
    if (self->now.steady >= input->next_notice) {
        input->next_notice = self->now.steady + NOTICE_PERIOD;
        say(self, "%s: a board says, unauthenticated, that it will not sign: %s", input->name,
            input->notice);
    }
}

/* The name is part of the signed header, so a packet cannot verify under another. */
static bool turn_away(struct cs_sensors *self, const struct input *input, const uint8_t *packet,
                      size_t size)
{
    struct cs_proof proof;
    size_t data_size;

    if (self->pattern_count == 0 || !cs_trailer_read(&proof, &data_size, packet, size))
        return false;
    for (size_t i = 0; i < self->pattern_count; i++)
        if (fnmatch(self->patterns[i], proof.header.device.name, 0) == 0)
            return false;
    self->turned_away.count[CS_RECEIVED]++;
    self->turned_away.count[CS_UNKNOWN_KEY]++;
    reject(self, input, CS_UNKNOWN_KEY, &proof.header.device);
    return true;
}

static void take_packet(struct cs_sensors *self, struct input *input, const uint8_t *packet,
                        size_t size)
{
    struct cs_frame frame = {.data = packet,
                             .size = (uint32_t)size,
                             .link_type = CS_LINK_BARE,
                             .link = (uint32_t)(input - self->inputs)};
    uint8_t fault = cs_notice_read(packet, size);

    input->frames++;
    if (fault)
        take_notice(self, input, fault);
    else if (!turn_away(self, input, packet, size))
        cs_verifier_push(self->verifier, &frame, 1, self->now);
}

static void lose_input(struct cs_sensors *self, struct input *input, const struct cs_error *why)
{
    if (input->fd >= 0)
        close(input->fd);
    input->fd = -1;
    input->noise += input->reader.size > 0 && !input->reader.spoiled;
    memset(&input->reader, 0, sizeof input->reader);
    if (strcmp(input->problem.text, why->text) != 0)
        say(self, "%s: %s; waiting for it", input->name, why->text);
    input->problem = *why;
    self->next_reopen = CS_MIN(self->next_reopen, self->now.steady + REOPEN_PERIOD);
}

static void read_serial(struct cs_sensors *self, struct input *input)
{
    uint8_t bytes[BYTES_AT_ONCE];
    ssize_t count = 1;

    for (int turn = 0; turn < READS_AT_ONCE && count > 0; turn++) {
        count = read(input->fd, bytes, sizeof bytes);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            lose_input(self, input, &(struct cs_error){"the port has gone"});
        for (ssize_t i = 0; i < count; i++) {
            int size = cs_serial_read(&input->reader, bytes[i]);
            if (size > 0)
                take_packet(self, input, input->reader.packet, (size_t)size);
            input->noise += size < 0;
        }
    }
}

static void read_datagrams(struct cs_sensors *self, struct input *input)
{
    uint8_t packet[CS_SERIAL_PACKET_MAX];

    for (int i = 0; i < DATAGRAMS_AT_ONCE; i++) {
        ssize_t size = recv(input->fd, packet, sizeof packet, MSG_TRUNC);
        if (size < 0)
            return;
        if (size == 0 || (size_t)size > sizeof packet)
            input->noise++;
        else
            take_packet(self, input, packet, (size_t)size);
    }
    /* Only a socket that was busy can have been full. */
    uint32_t dropped = cs_udp_dropped(input->fd);
    cs_verifier_add_overrun(self->verifier, dropped - input->dropped);
    input->dropped = dropped;
}

static int watch(const struct cs_sensors *self, int fd, struct input *input, struct cs_error *error)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = input};

    if (epoll_ctl(self->epoll, EPOLL_CTL_ADD, fd, &event))
        return cs_fail(error, EIO, "cannot poll: %s", strerror(errno));
    return 0;
}

static int open_input(struct cs_sensors *self, struct input *input, struct cs_error *error)
{
    input->fd = cs_port_open_input(&input->port, error);
    return input->fd < 0 ? input->fd : watch(self, input->fd, input, error);
}

static void reopen_inputs(struct cs_sensors *self)
{
    struct cs_error error;

    self->next_reopen = CS_NEVER;
    for (struct input *input = self->inputs; input < self->inputs + self->input_count; input++) {
        if (input->fd >= 0)
            continue;
        if (open_input(self, input, &error)) {
            lose_input(self, input, &error);
        } else {
            input->problem.text[0] = 0;
            say(self, "%s: open", input->name);
        }
    }
}

int cs_sensors_run(struct cs_sensors *self, struct cs_time now)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(self->epoll, events, EVENTS_MAX, 0);

    self->now = now;
    for (int i = 0; i < count; i++) {
        struct input *input = events[i].data.ptr;
        if (input)
            (input->port.udp ? read_datagrams : read_serial)(self, input);
    }
    cs_oracle_client_run(self->oracle, self->verifier, now);
    cs_verifier_tick(self->verifier, now);
    release_lines(self);
    if (now.steady >= self->next_reopen)
        reopen_inputs(self);
    return self->output.failure == -EPIPE ? -EPIPE : 0;
}

int cs_sensors_check_input(const char *text, struct cs_error *error)
{
    return cs_port_parse_input(&(struct cs_port){0}, text, error);
}

int cs_sensors_check_output(const char *text, struct cs_error *error)
{
    return cs_port_parse_output(&(struct cs_port){0}, text, error);
}

/* What waiting will not cure is an error at the start. */
static int add_input(struct cs_sensors *self, const char *name, struct cs_error *error)
{
    struct input *input = &self->inputs[self->input_count++];
    struct cs_error why;

    input->fd = -1;
    if (!(input->name = strdup(name)))
        return cs_fail(error, ENOMEM, "out of memory");
    int result = cs_port_parse_input(&input->port, name, error);
    if (result || (result = open_input(self, input, &why)) == 0)
        return result;
    if (result == -ENOTTY || result == -EADDRINUSE || result == -EBUSY)
        return cs_fail(error, -result, "%.200s: %.200s", name, why.text);
    lose_input(self, input, &why);
    return 0;
}

static struct cs_verifier_options verifier_options(struct cs_sensors *self, struct cs_trust *trust)
{
    const struct cs_floor_store floors = {store_floor, put_off_wait, self};

    return (struct cs_verifier_options){
        .size = sizeof(struct cs_verifier_options),
        .trust = trust,
        .random = cs_system_random,
        .output = on_output,
        .event = on_event,
        .user = self,
        .floors = self->options.floors.store ? floors : self->options.floors,
        .oracle = cs_oracle_client_link(self->oracle),
        .hold = self->options.hold ? self->options.hold : HOLD_DEFAULT,
        .max_age = CS_NEVER,
        .buffer = HOLD_BUFFER,
        .max_flows = 2 * CS_SENSORS_INPUTS_MAX,
        .max_signers = CS_SENSORS_DEVICES_MAX,
    };
}

static int start_verifier(struct cs_sensors *self, const struct cs_sensors_options *options,
                          struct cs_error *error)
{
    struct cs_oracle_options oracle =
        options->oracle ? *options->oracle : (struct cs_oracle_options){0};

    oracle.warn = options->log;
    oracle.user = options->user;
    if (!(self->oracle = cs_oracle_client_new(&oracle, error)))
        return -EINVAL;
    struct cs_verifier_options engine = verifier_options(self, options->trust);
    if (!(self->verifier = cs_verifier_new(&engine, error)))
        return -EINVAL;
    return watch(self, cs_oracle_client_fd(self->oracle), NULL, error);
}

static int start(struct cs_sensors *self, const struct cs_sensors_options *options,
                 struct cs_error *error)
{
    if (options->input_count == 0 || options->input_count > CS_SENSORS_INPUTS_MAX)
        return cs_fail(error, EINVAL, "a gateway takes 1 to %d inputs, not %zu",
                       CS_SENSORS_INPUTS_MAX, options->input_count);
    self->epoll = epoll_create1(EPOLL_CLOEXEC);
    self->inputs = calloc(options->input_count, sizeof *self->inputs);
    self->patterns = calloc(options->device_count + 1, sizeof *self->patterns);
    if (self->epoll < 0 || !self->inputs || !self->patterns)
        return cs_fail(error, ENOMEM, "%s", strerror(errno));
    for (; self->pattern_count < options->device_count; self->pattern_count++)
        if (!(self->patterns[self->pattern_count] = strdup(options->devices[self->pattern_count])))
            return cs_fail(error, ENOMEM, "out of memory");

    int result = cs_port_parse_output(&self->output.port, options->output, error);
    if (!result)
        result = start_verifier(self, options, error);
    for (size_t i = 0; !result && i < options->input_count; i++)
        result = add_input(self, options->inputs[i], error);
    if (!result && (self->output.fd = cs_port_open_output(&self->output.port, error)) < 0) {
        cs_error_prefix(error, "%s", options->output ? options->output : "-");
        return self->output.fd;
    }
    return result;
}

struct cs_sensors *cs_sensors_open(const struct cs_sensors_options *options, struct cs_error *error)
{
    struct cs_sensors *self = calloc(1, sizeof *self);

    if (!self) {
        cs_error_set(error, "out of memory");
        return NULL;
    }
    self->options = *options;
    self->epoll = self->output.fd = -1;
    self->next_reopen = CS_NEVER;
    self->now = cs_system_time();
    if (start(self, options, error) == 0)
        return self;
    cs_sensors_close(self);
    return NULL;
}

void cs_sensors_close(struct cs_sensors *self)
{
    if (!self)
        return;
    if (self->verifier) {
        cs_verifier_finish(self->verifier, self->now);
        release_lines(self);
        cs_verifier_free(self->verifier);
    }
    cs_oracle_client_free(self->oracle);
    for (size_t i = 0; i < self->input_count; i++) {
        if (self->inputs[i].fd >= 0)
            close(self->inputs[i].fd);
        free(self->inputs[i].name);
    }
    for (size_t i = 0; i < self->pattern_count; i++)
        free(self->patterns[i]);
    if (self->output.fd >= 0)
        close(self->output.fd);
    if (self->epoll >= 0)
        close(self->epoll);
    cs_sensor_devices_free(&self->devices);
    free(self->patterns);
    free(self->inputs);
    free(self);
}

int cs_sensors_set_trust(struct cs_sensors *self, struct cs_trust *trust, struct cs_error *error)
{
    struct cs_verifier_options engine = verifier_options(self, trust);

    return cs_verifier_configure(self->verifier, &engine, error);
}

int cs_sensors_fd(const struct cs_sensors *self)
{
    return self->epoll;
}

uint64_t cs_sensors_next_deadline(const struct cs_sensors *self)
{
    uint64_t deadline = cs_verifier_next_deadline(self->verifier);

    return CS_MIN(deadline, self->next_reopen);
}

struct cs_verifier *cs_sensors_verifier(struct cs_sensors *self)
{
    return self->verifier;
}

const struct cs_counters *cs_sensors_totals(struct cs_sensors *self)
{
    self->totals = self->turned_away;
    cs_counters_add(&self->totals, cs_verifier_totals(self->verifier));
    return &self->totals;
}

static json_t *report_input(const struct input *input)
{
    return json_pack(
        "{so sb sI sI so* ss*}", "input", cs_report_text(input->name), "open", input->fd >= 0,
        "frames", (json_int_t)input->frames, "noise", (json_int_t)input->noise, "error",
        input->fd < 0 ? cs_report_text(input->problem.text) : NULL, "notice", input->notice);
}

json_t *cs_sensors_status(const struct cs_sensors *self, struct cs_time now)
{
    const char *problem = cs_oracle_client_problem(self->oracle);
    json_t *inputs = json_array();

    for (size_t i = 0; i < self->input_count; i++)
        json_array_append_new(inputs, report_input(&self->inputs[i]));
    return json_pack("{so sI so* so}", "inputs", inputs, "unwritten",
                     (json_int_t)self->output.unwritten, "oracle_problem",
                     problem ? cs_report_text(problem) : NULL, "devices",
                     cs_sensor_devices_report(&self->devices, now));
}
