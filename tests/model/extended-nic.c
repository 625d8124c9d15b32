/* Preloaded in front of the modelled NIC, it adds what mlx5 has beyond the classic verbs: ibv_wr_*, the extended
 * CQ and thread domains. It is stricter than a provider: a breach of their man pages ends the process with status 125.
 *
 *   LD_PRELOAD=$PWD/extended-nic.so:$PWD/model-nic.so rdmaperf write_bw --loopback
 *
 *   MODEL_REFUSE   a list of what fails with EOPNOTSUPP: td, parent_domain, qp_in_parent_domain, qp_ex, cq_ex,
 *                  single_threaded_cq
 *   MODEL_LOG      gets a line for each queue that carried traffic, when it is destroyed:
 *       extended_qp   td (0 for none), cq, batches, classic_posts
 *       extended_cq   cq, single_threaded, starts, nexts, classic_polls, and the cpus of the thread that polled it
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#define MODEL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define REQUIRE(condition) ((condition) ? (void)0 : breach(__func__, #condition))

enum { PARENT_DOMAIN = 0x7061 };

/* What no lock protects. Threads may take turns at it, but never overlap. */
struct unlocked {
	atomic_flag in_use;
};

struct thread_domain {
	struct ibv_td td;
	struct unlocked doorbell;
	unsigned number, users;
};

struct parent_domain {
	struct ibv_pd pd, *inner;
	struct thread_domain *td;
	unsigned users;
};

struct extended_cq {
	struct ibv_cq_ex ex;
	struct ibv_cq *inner;
	struct unlocked ring;
	struct ibv_wc current;
	uint64_t fields, starts, nexts, classic_polls;
	unsigned number, users, is_single_threaded, is_polling, has_current;
	cpu_set_t cpus;
};

struct extended_qp {
	struct ibv_qp_ex ex;
	struct ibv_qp *inner;
	struct parent_domain *parent;
	struct ibv_qp_cap cap;
	struct ibv_send_wr *requests;
	struct ibv_sge *entries;
	uint64_t operations, batches, classic_posts;
	unsigned count, is_open;
};

static _Atomic unsigned next_number = 1;

static _Noreturn void breach(const char *function, const char *rule)
{
	fprintf(stderr, "extended-nic: %s requires %s\n", function, rule);
	_exit(125);
}

static int refuses(const char *feature)
{
	size_t length = strlen(feature);
	for (const char *at = getenv("MODEL_REFUSE"); at; at = strchr(at, ',') ? strchr(at, ',') + 1 : NULL)
		if (!strncmp(at, feature, length) && (!at[length] || at[length] == ','))
			return errno = EOPNOTSUPP;
	return 0;
}

__attribute__((format(printf, 1, 2))) static void note(const char *format, ...)
{
	FILE *log = getenv("MODEL_LOG") ? fopen(getenv("MODEL_LOG"), "a") : NULL;
	va_list args;
	if (!log)
		return;
	va_start(args, format);
	vfprintf(log, format, args);
	va_end(args);
	fclose(log);
}

static void enter(struct unlocked *shared) { REQUIRE(!atomic_flag_test_and_set(&shared->in_use)); }
static void leave(struct unlocked *shared) { atomic_flag_clear(&shared->in_use); }

static struct extended_cq *cq_of(void *cq) { return cq; }
static struct extended_qp *qp_of(void *qp) { return qp; }
static struct parent_domain *parent_of(struct ibv_pd *pd) { return pd->handle == PARENT_DOMAIN ? (void *)pd : NULL; }

/* Domains */

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	REQUIRE(!attr->comp_mask);
	if (refuses("td"))
		return NULL;
	struct thread_domain *td = calloc(1, sizeof *td);
	td->td.context = context;
	td->number = next_number++;
	return &td->td;
}

static int dealloc_td(struct ibv_td *td)
{
	REQUIRE(!((struct thread_domain *)td)->users);
	free(td);
	return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr)
{
	REQUIRE(attr->pd && !parent_of(attr->pd) && attr->td && !attr->comp_mask);
	if (refuses("parent_domain"))
		return NULL;
	struct parent_domain *parent = malloc(sizeof *parent);
	*parent = (struct parent_domain){ { context, PARENT_DOMAIN }, attr->pd, (struct thread_domain *)attr->td };
	parent->td->users++;
	return &parent->pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	struct parent_domain *parent = parent_of(pd);
	if (!parent)
		return MODEL(ibv_dealloc_pd)(pd);
	REQUIRE(!parent->users);
	parent->td->users--;
	free(parent);
	return 0;
}

/* Completion queues */

static int poll_inner(struct extended_cq *cq, int most, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq->inner, most, wc);
	if (count > 0 && !cq->starts && !cq->classic_polls)
		sched_getaffinity(0, sizeof cq->cpus, &cq->cpus);
	return count;
}

static int take(struct extended_cq *cq)
{
	cq->has_current = poll_inner(cq, 1, &cq->current) == 1;
	cq->ex.wr_id = cq->has_current ? cq->current.wr_id : -1ull;
	cq->ex.status = cq->has_current ? cq->current.status : IBV_WC_GENERAL_ERR;
	return cq->has_current ? 0 : ENOENT;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	struct extended_cq *cq = cq_of(ex);
	REQUIRE(cq->is_polling);
	cq->is_polling = cq->has_current = 0;
	leave(&cq->ring);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct extended_cq *cq = cq_of(ex);
	enter(&cq->ring);
	REQUIRE(!attr->comp_mask);
	cq->is_polling = 1;
	if (take(cq)) {
		end_poll(ex);
		return ENOENT;
	}
	cq->starts++;
	return 0;
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct extended_cq *cq = cq_of(ex);
	REQUIRE(cq->has_current);
	int status = take(cq);
	cq->nexts += !status;
	return status;
}

static uint32_t read_vendor_err(struct ibv_cq_ex *ex)
{
	REQUIRE(cq_of(ex)->has_current);
	return cq_of(ex)->current.vendor_err;
}

static uint32_t read_byte_len(struct ibv_cq_ex *ex)
{
	struct extended_cq *cq = cq_of(ex);
	REQUIRE(cq->has_current && cq->fields & IBV_WC_EX_WITH_BYTE_LEN && cq->current.status == IBV_WC_SUCCESS);
	return cq->current.byte_len;
}

static uint32_t read_qp_num(struct ibv_cq_ex *ex)
{
	REQUIRE(cq_of(ex)->has_current && cq_of(ex)->fields & IBV_WC_EX_WITH_QP_NUM);
	return cq_of(ex)->current.qp_num;
}

static int poll_cq(struct ibv_cq *ibcq, int most, struct ibv_wc *wc)
{
	int count = poll_inner(cq_of(ibcq), most, wc);
	cq_of(ibcq)->classic_polls += count > 0;
	return count;
}

/* The model's own context, which its queues keep calling. */
static struct ibv_context *inner_context(struct ibv_context *context) { return (void *)verbs_get_ctx(context)->priv; }

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel,
			     int vector)
{
	struct extended_cq *cq = calloc(1, sizeof *cq);
	cq->inner = MODEL(ibv_create_cq)(inner_context(context), entries, user, channel, vector);
	cq->ex.context = context;
	cq->ex.cqe = cq->inner->cqe;
	cq->number = next_number++;
	return ibv_cq_ex_to_cq(&cq->ex);
}

/* The readers that are not set here are null, as a provider's are for fields that were not asked for. */
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	int is_single_threaded = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS && attr->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
	if (refuses("cq_ex") || (is_single_threaded && refuses("single_threaded_cq")))
		return NULL;
	struct extended_cq *cq = cq_of(ibv_create_cq(context, attr->cqe, attr->cq_context, attr->channel, attr->comp_vector));
	cq->fields = attr->wc_flags;
	cq->is_single_threaded = is_single_threaded;
	cq->ex.start_poll = start_poll;
	cq->ex.next_poll = next_poll;
	cq->ex.end_poll = end_poll;
	cq->ex.read_vendor_err = read_vendor_err;
	cq->ex.read_byte_len = read_byte_len;
	cq->ex.read_qp_num = read_qp_num;
	return &cq->ex;
}

int ibv_destroy_cq(struct ibv_cq *ibcq)
{
	struct extended_cq *cq = cq_of(ibcq);
	char cpus[5 * CPU_SETSIZE + 1] = "";
	REQUIRE(!cq->is_polling && !cq->users);
	for (int cpu = 0, length = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cq->cpus))
			length += sprintf(cpus + length, length ? ",%d" : "%d", cpu);
	if (cq->starts || cq->classic_polls)
		note("extended_cq cq=%u single_threaded=%u starts=%lu nexts=%lu classic_polls=%lu cpus=%s\n", cq->number,
		     cq->is_single_threaded, cq->starts, cq->nexts, cq->classic_polls, cpus);
	MODEL(ibv_destroy_cq)(cq->inner);
	free(cq);
	return 0;
}

/* Queue pairs */

static void wr_start(struct ibv_qp_ex *ex)
{
	struct extended_qp *qp = qp_of(ex);
	if (qp->parent)
		enter(&qp->parent->td->doorbell);
	REQUIRE(!qp->is_open);
	qp->is_open = 1;
	qp->count = 0;
}

static int last_has_data(const struct extended_qp *qp) { return qp->count && qp->requests[qp->count - 1].num_sge; }

static struct ibv_send_wr *build(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint64_t operation)
{
	struct extended_qp *qp = qp_of(ex);
	REQUIRE(qp->is_open && qp->operations & operation && qp->count < qp->cap.max_send_wr);
	REQUIRE(!qp->count || last_has_data(qp));
	struct ibv_send_wr *wr = &qp->requests[qp->count];
	/* It is the setter that makes a request inline. */
	*wr = (struct ibv_send_wr){ .wr_id = ex->wr_id, .sg_list = &qp->entries[qp->count], .opcode = opcode,
				    .send_flags = ex->wr_flags & ~IBV_SEND_INLINE };
	if (qp->count++)
		wr[-1].next = wr;
	return wr;
}

#define BUILD(ex, name) build(ex, IBV_WR_##name, IBV_QP_EX_WITH_##name)

static struct ibv_send_wr *aim(struct ibv_send_wr *wr, uint32_t rkey, uint64_t address)
{
	wr->wr.rdma.remote_addr = address;
	*(wr->opcode > IBV_WR_RDMA_READ ? &wr->wr.atomic.rkey : &wr->wr.rdma.rkey) = rkey;
	return wr;
}

static void wr_send(struct ibv_qp_ex *ex) { BUILD(ex, SEND); }
static void wr_send_imm(struct ibv_qp_ex *ex, __be32 data) { BUILD(ex, SEND_WITH_IMM)->imm_data = data; }
static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t at) { aim(BUILD(ex, RDMA_WRITE), rkey, at); }
static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t at) { aim(BUILD(ex, RDMA_READ), rkey, at); }

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t at, __be32 data)
{
	aim(BUILD(ex, RDMA_WRITE_WITH_IMM), rkey, at)->imm_data = data;
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t at, uint64_t add)
{
	aim(BUILD(ex, ATOMIC_FETCH_AND_ADD), rkey, at);
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t at, uint64_t compare, uint64_t swap)
{
	aim(BUILD(ex, ATOMIC_CMP_AND_SWP), rkey, at);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
	struct extended_qp *qp = qp_of(ex);
	REQUIRE(qp->is_open && qp->count && !last_has_data(qp));
	qp->entries[qp->count - 1] = (struct ibv_sge){ address, length, lkey };
	qp->requests[qp->count - 1].num_sge = 1;
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *address, size_t length)
{
	struct extended_qp *qp = qp_of(ex);
	wr_set_sge(ex, 0, (uintptr_t)address, length);
	REQUIRE(length <= qp->cap.max_inline_data && qp->requests[qp->count - 1].opcode < IBV_WR_RDMA_READ);
	qp->requests[qp->count - 1].send_flags |= IBV_SEND_INLINE;
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct extended_qp *qp = qp_of(ex);
	struct ibv_send_wr *bad;
	REQUIRE(qp->is_open && last_has_data(qp));
	int status = ibv_post_send(qp->inner, qp->requests, &bad);
	qp->is_open = 0;
	qp->batches++;
	if (qp->parent)
		leave(&qp->parent->td->doorbell);
	return status;
}

static int post_send(struct ibv_qp *ibqp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct extended_qp *qp = qp_of(ibqp);
	if (qp->parent)
		enter(&qp->parent->td->doorbell);
	int status = ibv_post_send(qp->inner, wr, bad);
	qp->classic_posts++;
	if (qp->parent)
		leave(&qp->parent->td->doorbell);
	return status;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return ibv_post_recv(qp_of(qp)->inner, wr, bad);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	if (parent_of(pd) && refuses("qp_in_parent_domain"))
		return NULL;
	struct ibv_pd inner_pd = { .context = inner_context(pd->context) };
	struct ibv_qp_init_attr inner_init = *init;
	inner_init.send_cq = cq_of(init->send_cq)->inner;
	inner_init.recv_cq = cq_of(init->recv_cq)->inner;
	struct ibv_qp *inner = MODEL(ibv_create_qp)(&inner_pd, &inner_init);
	if (!inner)
		return NULL;
	struct extended_qp *qp = calloc(1, sizeof *qp);
	qp->ex.qp_base = (struct ibv_qp){ .context = pd->context, .pd = pd, .send_cq = init->send_cq,
					  .recv_cq = init->recv_cq, .qp_num = inner->qp_num, .qp_type = inner->qp_type };
	inner->pd = pd;
	qp->inner = inner;
	qp->cap = init->cap;
	if ((qp->parent = parent_of(pd)))
		qp->parent->users++;
	cq_of(init->send_cq)->users++;
	cq_of(init->recv_cq)->users++;
	return &qp->ex.qp_base;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	REQUIRE(attr->comp_mask == (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && attr->send_ops_flags);
	struct extended_qp *qp = refuses("qp_ex") ? NULL : qp_of(ibv_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr));
	if (!qp)
		return NULL;
	qp->operations = attr->send_ops_flags;
	qp->requests = calloc(qp->cap.max_send_wr, sizeof *qp->requests);
	qp->entries = calloc(qp->cap.max_send_wr, sizeof *qp->entries);
	qp->ex = (struct ibv_qp_ex){
		.qp_base = qp->ex.qp_base, .wr_start = wr_start, .wr_complete = wr_complete, .wr_send = wr_send,
		.wr_send_imm = wr_send_imm, .wr_rdma_write = wr_rdma_write, .wr_rdma_write_imm = wr_rdma_write_imm,
		.wr_rdma_read = wr_rdma_read, .wr_atomic_fetch_add = wr_atomic_fetch_add,
		.wr_atomic_cmp_swp = wr_atomic_cmp_swp, .wr_set_sge = wr_set_sge, .wr_set_inline_data = wr_set_inline_data,
	};
	return &qp->ex.qp_base;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return qp_of(qp)->operations ? &qp_of(qp)->ex : NULL; }

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return MODEL(ibv_modify_qp)(qp_of(qp)->inner, attr, mask);
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	return MODEL(ibv_query_qp)(qp_of(qp)->inner, attr, mask, init);
}

int ibv_destroy_qp(struct ibv_qp *ibqp)
{
	struct extended_qp *qp = qp_of(ibqp);
	REQUIRE(!qp->is_open);
	if (qp->batches || qp->classic_posts)
		note("extended_qp td=%u cq=%u batches=%lu classic_posts=%lu\n", qp->parent ? qp->parent->td->number : 0,
		     cq_of(ibqp->send_cq)->number, qp->batches, qp->classic_posts);
	if (qp->parent)
		qp->parent->users--;
	cq_of(ibqp->send_cq)->users--;
	cq_of(ibqp->recv_cq)->users--;
	MODEL(ibv_destroy_qp)(qp->inner);
	free(qp->requests);
	free(qp->entries);
	free(qp);
	return 0;
}

/* The context */

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *inner = MODEL(ibv_open_device)(device);
	struct verbs_context *outer = malloc(sizeof *outer);
	*outer = (struct verbs_context){
		.alloc_td = alloc_td, .dealloc_td = dealloc_td, .alloc_parent_domain = alloc_parent_domain,
		.create_cq_ex = create_cq_ex, .create_qp_ex = create_qp_ex, .priv = (void *)inner, .sz = sizeof *outer,
		.context = *inner,
	};
	outer->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	outer->context.ops.post_send = post_send;
	outer->context.ops.post_recv = post_recv;
	outer->context.ops.poll_cq = poll_cq;
	return &outer->context;
}

int ibv_close_device(struct ibv_context *context)
{
	int status = MODEL(ibv_close_device)(inner_context(context));
	free(verbs_get_ctx(context));
	return status;
}
