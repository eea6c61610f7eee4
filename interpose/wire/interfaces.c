#include "wire/interfaces.h"

#include "core/system.h"
#include "trace/log.h"

#include <dirent.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PORTS_OF_A_DEVICE = 4, PORT_IS_ACTIVE = 4 };

size_t address_bytes(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET    ? sizeof(struct in_addr)
           : address->ss_family == AF_INET6 ? sizeof(struct in6_addr)
                                            : 0;
}

static const void *host_of(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET ? (const void *)&((const struct sockaddr_in *)address)->sin_addr
                                         : &((const struct sockaddr_in6 *)address)->sin6_addr;
}

bool addresses_are_equal(const struct sockaddr_storage *one, const struct sockaddr_storage *other)
{
    return one->ss_family == other->ss_family && !memcmp(host_of(one), host_of(other), address_bytes(one));
}

/* The number that a file begins with, or 0. */
static long number_in(const char *path)
{
    char text[64];
    read_small_file(path, text, sizeof text);
    return atol(text);
}

void fact_of_interface(struct log *log, const struct sockaddr_storage *address)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces))
        return;
    const struct ifaddrs *own = interfaces;
    while (own && !(own->ifa_addr && addresses_are_equal(address, (const void *)own->ifa_addr)))
        own = own->ifa_next;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/class/net/%s/speed", own ? own->ifa_name : "");
    freeifaddrs(interfaces);
    long megabits = number_in(path);
    if (megabits > 0)
        log_fact(log, "interface_megabits=%ld", megabits);
}

/* Its files read like "4: ACTIVE" and "200 Gb/sec (4X HDR)". The slowest rate, 2.5, is rounded up. */
static long megabits_of_port(const char *device, int port)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "/sys/class/infiniband/%s/ports/%d/", device, port);
    strcpy(path + length, "state");
    if (number_in(path) != PORT_IS_ACTIVE)
        return 0;
    strcpy(path + length, "rate");
    long gigabits = number_in(path);
    return 1000 * (gigabits + (gigabits == 2));
}

void fact_of_rdma_ports(struct log *log)
{
    DIR *devices = opendir("/sys/class/infiniband");
    if (!devices)
        return;
    long megabits = 0;
    for (struct dirent *device; (device = readdir(devices));)
        for (int port = 1; port <= MOST_PORTS_OF_A_DEVICE; port++)
            megabits += megabits_of_port(device->d_name, port);
    closedir(devices);
    if (megabits > 0)
        log_fact(log, "rdma_megabits=%ld", megabits);
}
