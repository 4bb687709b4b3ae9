#include "flow/intake.h"

#include "core/bytes.h"

bool cs_matches_cover(struct cs_matches matches, const struct cs_flow *flow)
{
    for (size_t i = 0; i < matches.count; i++)
        if (cs_match_destination(&matches.list[i], flow))
            return true;
    return matches.count == 0 && flow->kind != CS_FLOW_ETHERNET;
}

static bool cover_address(struct cs_matches matches, struct cs_flow flow)
{
    for (size_t i = 0; i < matches.count; i++) {
        flow.destination_port = matches.list[i].first_port;
        if (cs_match_destination(&matches.list[i], &flow))
            return true;
    }
    return matches.count == 0 && flow.kind != CS_FLOW_ETHERNET;
}

enum cs_intake_class cs_intake_classify(struct cs_matches matches,
                                        const struct cs_datagram *datagram)
{
    const struct cs_flow *flow = &datagram->packet.flow;
    bool malformed = datagram->kind == CS_PACKET_MALFORMED, manifest = cs_flow_is_manifest(flow);

    if (datagram->kind != CS_PACKET_DATAGRAM && !malformed)
        return CS_INTAKE_UNMATCHED;
    if (malformed && flow->kind == CS_FLOW_BARE)
        return CS_INTAKE_MALFORMED; /* not even an address could be read */
    bool port_counts = !manifest && !(malformed && !datagram->packet.transport);
    if (!(port_counts ? cs_matches_cover(matches, flow) : cover_address(matches, *flow)))
        return CS_INTAKE_UNMATCHED;
    return malformed ? CS_INTAKE_MALFORMED : manifest ? CS_INTAKE_MANIFEST : CS_INTAKE_DATA;
}

bool cs_intake(struct cs_datagram *datagram, struct cs_reassembler *reassembler,
               struct cs_matches matches, const struct cs_frame *frame, uint64_t now)
{
    datagram->kind = cs_packet_parse(&datagram->packet, frame->data, frame->size, frame->link_type);
    datagram->frames = frame;
    datagram->frame_count = 1;
    datagram->data = frame->data;
    if (datagram->kind != CS_PACKET_FRAGMENT || !cover_address(matches, datagram->packet.flow))
        return true;
    cs_reassembler_add(reassembler, frame, &datagram->packet, now);
    return false;
}

void cs_datagram_output(const struct cs_datagram *datagram, struct cs_output *output,
                        cs_output_fn *emit, void *user)
{
    bool whole = datagram->kind == CS_PACKET_DATAGRAM;

    if (whole || datagram->packet.flow.kind != CS_FLOW_BARE)
        output->flow = &datagram->packet.flow;
    output->fragment =
        datagram->data != datagram->frames[0].data || datagram->kind == CS_PACKET_FRAGMENT;
    for (size_t i = 0; i < datagram->frame_count; i++) {
        output->frame = datagram->frames[i];
        if (whole && i + 1 == datagram->frame_count) {
            output->payload = cs_datagram_payload(datagram);
            output->payload_size = datagram->packet.payload_size;
        }
        emit(user, output);
    }
}

/* Of a fragmented datagram, the joined data is kept beside the frames. */
static size_t joined_size(const struct cs_datagram *datagram)
{
    return datagram->frame_count > 1 ? datagram->packet.payload + datagram->packet.payload_size : 0;
}

size_t cs_datagram_size(const struct cs_datagram *datagram)
{
    size_t size = joined_size(datagram);

    for (size_t i = 0; i < datagram->frame_count; i++)
        size += sizeof(struct cs_frame) + datagram->frames[i].size;
    return size;
}

void cs_datagram_copy(struct cs_datagram *copy, void *space, const struct cs_datagram *datagram)
{
    struct cs_frame *frames = space;
    uint8_t *at = (uint8_t *)(frames + datagram->frame_count);

    *copy = *datagram;
    copy->frames = frames;
    copy->data = at;
    at = cs_put(at, datagram->data, joined_size(datagram));
    for (size_t i = 0; i < datagram->frame_count; i++) {
        frames[i] = datagram->frames[i];
        frames[i].data = at;
        at = cs_put(at, datagram->frames[i].data, frames[i].size);
    }
}
