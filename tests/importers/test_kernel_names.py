"""Which kernels communicate. The names have the forms that their libraries give them."""

import pytest

from overlaptrace.read.kernel_names import is_communication, is_fused, may_communicate, work_kind

COMMUNICATION = """
ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(ncclDevComm*, unsigned long, ncclWork*)
ncclDevKernel_Generic_4(ncclDevKernelArgsStorage<4096ul>) [clone .kd]
_Z21ncclDevKernel_GenericP11ncclDevComm.kd
void rccl_main_kernel<1, false>(ncclDevComm*)
mscclKernel_Sum_hip_bfloat16_Simple_false(ncclDevComm*, mscclAlgo*, mscclWork*)
void allreduce6<__half>(__half*, mscclpp::BaseMemoryChannelDeviceHandle*)
void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)
_ZN12_GLOBAL__N_126one_shot_all_reduce_kernelIfLi16EEEvPPT_
c10d::symmetric_memory::barrier_kernel(unsigned int**, int, int, int, unsigned long)
void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*, int)
_ZN5aiter26cross_device_reduce_2stageIDF16bLi8EEEvPNS_8RankDataE.kd
void tensorrt_llm::kernels::twoShotAllReduceKernel<__half, 8>(AllReduceParams)
void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<(Pattern)1, 8>(Params)
void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int const*)
void deep_ep::internode_ll::dispatch<(bool)1, (bool)1, (int)6144>(void *, void *, int...
void deep_ep::intranode::cached_notify_combine<8>(void**, int*)
void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)
nvshmemi_proxy_rma_entrypoint_blocking(void*, void*)
oneccl_reduce_pcie<float, 2>
void userbuffers_fp16_sum_inplace_gpu_rw_ag<2>(int, int, void**)
kuserbuffers_pushrecv
""".strip().splitlines()
COMPUTE = """
void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float>>(at::native::ReduceOp<float>)
void cub::DeviceReduceKernel<cub::DeviceReducePolicy<float>::Policy600>(float*)
void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)
void at::native::vectorized_gather_kernel<16, long>(char*)
void at::native::index_elementwise_kernel<128, 4>(long)
void broadcast_kernel<float>(float*)
void scatter_reduce_kernel(float*)
void small_gather(float*)
void srcClamp(float*)
void block_all_reduce_sum_f32_kernel<256>(float*)
void scale<ncclDataType_t>(ncclComm*, float)
_Z5scaleP8ncclCommf
_ZN45_GLOBAL__N__1a2b3c4d_12_nccl_test_cu_5e6f7a8b5scaleEPf
stencil /home/me/nccl/stencil.cu:12
triton_poi_fused_all_gather_into_tensor_3
deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)
sm90_xmma_gemm_bf16bf16_bf16f32
""".strip().splitlines()
FUSED = [
    "void cutlass::device_kernel<cutlass::gemm::kernel::GemmAllReduce<float>>(Params)",
    "kernel_consumer_ag_gemm_persistent",
    "matmul_reduce_scatter_kernel",
]


@pytest.mark.parametrize("name", [*COMMUNICATION, *COMPUTE, *FUSED, "", "_Z", "<(", "_Z999x"])
def test_a_name_says_what_its_kernel_does(name):
    assert (is_communication(name), is_fused(name)) == (name in COMMUNICATION, name in FUSED)


def test_inside_a_collective_only_its_copies_and_sums_are_compute():
    assert may_communicate("void exchange_kernel<8>(Peers)")
    assert not any(map(may_communicate, [COMPUTE[0], COMPUTE[-1], "multi_tensor_copy_kernel"]))


def test_the_kernels_of_rocms_runtime_are_copies_and_memsets():
    names = ("__amd_rocclr_copyBufferRect.kd", "__amd_rocclr_fillBufferAligned", "copyBuffer")
    assert [*map(work_kind, names)] == ["copy", "memset", "kernel"]
