/* The least that a tool can do for each 8-byte message: post and reap, with no clock, no statistics and one address.
 * On the modelled NIC its rate is the ceiling for any tool that uses the classic verbs.
 *
 *   cc -O2 -o bare-loop bare-loop.c -libverbs
 *   LD_PRELOAD=$PWD/model-nic.so ./bare-loop write MESSAGES QPS POST_LIST CQ_MOD
 *   LD_PRELOAD=$PWD/model-nic.so MODEL_ARRIVALS="MESSAGES 8" ./bare-loop receive MESSAGES
 *
 * It prints million messages a second.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <infiniband/verbs.h>

enum { TX_DEPTH = 128, RX_DEPTH = 512, POLL_BATCH = 16 };

struct lane {
	struct ibv_qp *qp;
	int free_slots, until_signal;
};

static struct ibv_sge sge = { .length = 8 };
static struct ibv_send_wr sends[TX_DEPTH];

static void require(int holds, const char *otherwise)
{
	if (!holds) {
		fprintf(stderr, "bare-loop: %s\n", otherwise);
		exit(1);
	}
}

static inline void fill(struct lane *lane, int list, int cq_mod)
{
	struct ibv_send_wr *last = &sends[list - 1], *bad;
	struct lane own = *lane;

	last->wr_id = (uintptr_t)lane;
	for (; own.free_slots >= list; own.free_slots -= list) {
		own.until_signal -= list;
		last->send_flags = own.until_signal ? 0 : IBV_SEND_SIGNALED;
		if (!own.until_signal)
			own.until_signal = cq_mod;
		require(!ibv_post_send(own.qp, sends, &bad), "a send was refused");
	}
	*lane = own;
}

/* With one queue pair, the completions need only be counted. */
static long write_on_one(struct ibv_cq *cq, struct lane *lane, long messages, int list, int cq_mod)
{
	struct ibv_wc wc[POLL_BATCH];
	long completed = 0;

	while (completed < messages) {
		fill(lane, list, cq_mod);
		int covered = cq_mod * ibv_poll_cq(cq, POLL_BATCH, wc);
		lane->free_slots += covered;
		completed += covered;
	}
	return completed;
}

static long write_on_many(struct ibv_cq *cq, struct lane *lanes, int qps, long messages, int list, int cq_mod)
{
	struct ibv_wc wc[POLL_BATCH];
	long completed = 0;

	for (int i = 0; i < qps; i++)
		fill(&lanes[i], list, cq_mod);
	while (completed < messages)
		for (int i = 0, count = ibv_poll_cq(cq, POLL_BATCH, wc); i < count; i++) {
			struct lane *lane = (struct lane *)(uintptr_t)wc[i].wr_id;
			lane->free_slots += cq_mod;
			completed += cq_mod;
			fill(lane, list, cq_mod);
		}
	return completed;
}

static long receive(struct ibv_cq *cq, struct ibv_qp *qp, long messages)
{
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	struct ibv_wc wc[POLL_BATCH];
	long completed = 0;

	for (int wanted = RX_DEPTH; completed < messages; completed += wanted) {
		while (wanted--)
			require(!ibv_post_recv(qp, &wr, &bad), "a receive was refused");
		wanted = ibv_poll_cq(cq, POLL_BATCH, wc);
		require(wanted > 0, "nothing arrived: set MODEL_ARRIVALS");
	}
	return completed;
}

int main(int argc, char **argv)
{
	int writes = argc == 6 && !strcmp(argv[1], "write");
	require(writes || (argc == 3 && !strcmp(argv[1], "receive")),
		"usage: bare-loop write MESSAGES QPS POST_LIST CQ_MOD, or bare-loop receive MESSAGES");
	long messages = atol(argv[2]);
	int qps = writes ? atoi(argv[3]) : 1, list = writes ? atoi(argv[4]) : 1, cq_mod = writes ? atoi(argv[5]) : 1;
	require(qps > 0 && list > 0 && cq_mod >= list && cq_mod <= TX_DEPTH && cq_mod % list == 0,
		"CQ_MOD must be a multiple of POST_LIST, up to 128");

	struct ibv_device **devices = ibv_get_device_list(NULL);
	require(devices && devices[0] && !strncmp(ibv_get_device_name(devices[0]), "model", 5), "preload model-nic.so");
	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, writes ? qps * TX_DEPTH : RX_DEPTH, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .cap = { TX_DEPTH, RX_DEPTH }, .qp_type = IBV_QPT_RC };
	struct lane *lanes = calloc(qps, sizeof *lanes);
	for (int i = 0; i < qps; i++)
		lanes[i] = (struct lane){ ibv_create_qp(pd, &init), TX_DEPTH, cq_mod };
	for (int i = 0; i < list; i++)
		sends[i] = (struct ibv_send_wr){ .next = i + 1 < list ? &sends[i + 1] : NULL, .sg_list = &sge,
						 .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE };

	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	long completed = !writes  ? receive(cq, lanes->qp, messages) :
			 qps == 1 ? write_on_one(cq, lanes, messages, list, cq_mod) :
				    write_on_many(cq, lanes, qps, messages, list, cq_mod);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%.2f\n", completed / ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3));
}
