# NVIDIA's headers, compiler and NVTX come from PyPI, so the tests need no CUDA toolkit and no GPU.
CUDA_PIP = $(MPICH)/bin/pip install --quiet --no-deps --upgrade --target $(@D)

.PHONY: cuda test-gpu test-gpu-setup

test: cuda
cuda: .venvs/cuda12/.ready .venvs/cuda13/.ready

.venvs/cuda12/.ready: | $(MPICH)/pyvenv.cfg
	$(CUDA_PIP) nvidia-cuda-cupti-cu12==12.9.79 'nvidia-cuda-runtime-cu12==12.9.*' 'nvidia-cuda-nvcc-cu12==12.9.*'
	touch $@

.venvs/cuda13/.ready: | $(MPICH)/pyvenv.cfg
	$(CUDA_PIP) nvidia-cuda-cupti==13.0.85 nvtx \
	    $(foreach part,cuda-runtime cuda-crt cuda-nvcc cuda-cccl nvvm nvtx,'nvidia-$(part)==13.0.*')
	touch $@

# The only step that needs a network. GPU_CUDA=12 is for drivers before 580.
GPU_CUDA ?= 13
GPU_WHEELS_12 := cupy-cuda12x nvidia-cuda-nvrtc-cu12
GPU_WHEELS_13 := cupy-cuda13x 'nvidia-cuda-nvrtc==13.0.*'

test-gpu-setup: $(MPICH)/.recorder .venvs/cuda$(GPU_CUDA)/.cupy

.venvs/cuda%/.cupy: .venvs/cuda%/.ready
	$(MPICH)/bin/pip install --quiet --no-deps --upgrade --target .venvs/cupy$* $(GPU_WHEELS_$*) cuda-pathfinder
	touch $@

# It has no prerequisites, so that it never reaches for a network.
test-gpu:
	$(or $(GPU_PYTHON),$(firstword $(wildcard $(MPICH)/bin/python) $(PYTHON))) tests/gpu/on_hardware.py $(ARGS)
