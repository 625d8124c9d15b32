/* Preloaded in front of libibverbs or the modelled NIC, it makes a healthy device misbehave.
 *
 *   TAMPER_REGISTRATION_SECONDS   the first memory registration takes this long
 *   TAMPER="HARM QP MESSAGE OFFSET" spoils one message that this process posts, with -l 1 -Q 1.
 *                                 QPs count from 0 in the order of their first message. HARM is
 *       flip        the byte at OFFSET is inverted
 *       cut         nothing from OFFSET on is delivered, so the older contents stay
 *       repeat      the QP's previous payload is delivered again
 *       shift       the payload is taken from OFFSET bytes further on
 *       crosstalk   the payload is the first one of QP 0
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>

enum { MOST_QPS = 64 };

struct lane {
	uint32_t qp_num;
	uint64_t posted, completed, first_source, previous_source;
};

static struct lane lanes[MOST_QPS];
static char harm[16];
static unsigned target_qp, target_message, offset;
static uint8_t *flip_on_arrival;
static struct ibv_context_ops real;

static struct lane *lane_of(uint32_t qp_num)
{
	struct lane *lane = lanes;
	while (lane->qp_num && lane->qp_num != qp_num)
		if (++lane == lanes + MOST_QPS)
			abort();
	lane->qp_num = qp_num;
	return lane;
}

static uint64_t *source_of(struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_RDMA_READ ? &wr->wr.rdma.remote_addr : &wr->sg_list->addr;
}

static void spoil(struct ibv_send_wr *wr, const struct lane *lane)
{
	uint8_t *byte = (uint8_t *)(uintptr_t)wr->sg_list->addr + offset;

	if (!strcmp(harm, "flip") && wr->opcode == IBV_WR_RDMA_READ)
		flip_on_arrival = byte;
	else if (!strcmp(harm, "flip"))
		*byte ^= 0xff;
	else if (!strcmp(harm, "cut"))
		wr->sg_list->length = offset;
	else if (!strcmp(harm, "repeat"))
		*source_of(wr) = lane->previous_source;
	else if (!strcmp(harm, "shift"))
		*source_of(wr) += offset;
	else if (!strcmp(harm, "crosstalk"))
		*source_of(wr) = lanes[0].first_source;
	else
		abort();
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *original, struct ibv_send_wr **bad)
{
	/* The caller reuses its request, so only a copy may change. */
	struct ibv_send_wr wr = *original;
	struct ibv_sge sge = *original->sg_list;
	struct lane *lane = lane_of(qp->qp_num);

	wr.sg_list = &sge;
	if (!lane->posted)
		lane->first_source = *source_of(original);
	if (lane->posted++ == target_message && lane == &lanes[target_qp])
		spoil(&wr, lane);
	lane->previous_source = *source_of(original);
	return real.post_send(qp, &wr, bad);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	int count = real.poll_cq(cq, most, wc);

	for (int i = 0; i < count; i++) {
		struct lane *lane = lane_of(wc[i].qp_num);
		if (lane->completed++ == target_message && lane == &lanes[target_qp] && flip_on_arrival)
			*flip_on_arrival ^= 0xff;
	}
	return count;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
	static int registrations;
	const char *seconds = getenv("TAMPER_REGISTRATION_SECONDS"), *order = getenv("TAMPER");
	__typeof__(ibv_reg_mr_iova2) *next = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	if (!registrations++) {
		if (seconds)
			sleep(atoi(seconds));
		if (order) {
			if (sscanf(order, "%15s %u %u %u", harm, &target_qp, &target_message, &offset) != 4)
				abort();
			/* Without these the program falls back to the two calls that are watched here. */
			struct verbs_context *extended = verbs_get_ctx(pd->context);
			if (extended) {
				extended->create_qp_ex = NULL;
				extended->create_cq_ex = NULL;
			}
			real = pd->context->ops;
			pd->context->ops.post_send = post_send;
			pd->context->ops.poll_cq = poll_cq;
		}
	}
	return next(pd, address, length, iova, access);
}
