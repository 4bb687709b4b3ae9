/* The sensors' part of the table of tags. */
#ifndef CS_CORE_SENSOR_TAGS_H
#define CS_CORE_SENSOR_TAGS_H

enum {
    CS_TAG_SENSOR_RECORD = 0x78,
};

#endif
