/* What the network's interfaces say of their rates. */
#pragma once

#include "core/base.h"

#include <netinet/in.h>

struct log;

/* How many bytes name a host in this address; 0 unless it is an Internet one. */
size_t address_bytes(const struct sockaddr_storage *address);
/* But for their ports. */
bool addresses_are_equal(const struct sockaddr_storage *one, const struct sockaddr_storage *other);

/* Of the interface that has this address. */
void fact_of_interface(struct log *log, const struct sockaddr_storage *address);
/* Of all active RDMA ports together, since MPI may stripe a message over them. */
void fact_of_rdma_ports(struct log *log);
