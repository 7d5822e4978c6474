// Launch 17 of a run: gather
//   nodes: "t"
//   p0000 reads  "s": int64[6], strides [1]
//   p0001 reads  "intermediate of t": int32[1,4], strides [4,1]
//   p0002 writes "t": int64[4], strides [1]
//   p0003 writes "status word": int32[1], strides [1]
/*
b0: operand i64[0..5]
b1: operand i32[0..3]
b2: result i64[0..3]
b3: status i32[0..0]
tasks 0
lane0 < 4
%0 = load b1(lane0) : i32
%1 = cast(%0) : i64
%2 = less(%1, 0:i64) : bool
%3 = add(%1, 6:i64) : i64
%4 = select(%2, %3, %1) : i64
%5 = cast(%4) : u64
%6 = less(%5, 6:u64) : bool
%7 = select(%6, %4, 0:i64) : i64
%8 = check 1(%7, %6) : i64
%9 = cast(%8) : index 0..5
%10 = load b0(%9) : i64
b2[lane0] = %10
*/
	.file	"warpweld"
	.section	.rodata.cst8,"aM",@progbits,8
	.p2align	3, 0x0                          # -- Begin function gather
.LCPI0_0:
	.quad	6                               # 0x6
	.section	.text.gather,"ax",@progbits
	.globl	gather
	.p2align	4
	.type	gather,@function
gather:                                 # @gather
.Lgather$local:
	.type	.Lgather$local,@function
# %bb.0:
	pushq	%rbp
	movq	%rsp, %rbp
	andq	$-64, %rsp
	subq	$64, %rsp
	cmpq	%rdx, %rsi
	jge	.LBB0_5
# %bb.1:
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	movq	16(%rdi), %r8
	movq	24(%rdi), %rdi
	vpbroadcastq	.LCPI0_0(%rip), %ymm0   # ymm0 = [6,6,6,6]
	.p2align	4
.LBB0_2:                                # =>This Inner Loop Header: Depth=1
	vpmovsxdq	(%rcx), %ymm1
	vpmovq2m	%ymm1, %k1
	vpaddq	%ymm0, %ymm1, %ymm1 {%k1}
	vpcmpltuq	%ymm0, %ymm1, %k1
	kmovd	%k1, %r9d
	cmpb	$15, %r9b
	jne	.LBB0_3
.LBB0_4:                                #   in Loop: Header=BB0_2 Depth=1
	vmovdqa64	%ymm1, %ymm1 {%k1} {z}
	vpmovqd	%ymm1, (%rsp)
	movslq	(%rsp), %r9
	vmovsd	(%rax,%r9,8), %xmm1             # xmm1 = mem[0],zero
	movslq	4(%rsp), %r9
	vmovsd	(%rax,%r9,8), %xmm2             # xmm2 = mem[0],zero
	vmovlhps	%xmm2, %xmm1, %xmm1             # xmm1 = xmm1[0],xmm2[0]
	movslq	8(%rsp), %r9
	vmovsd	(%rax,%r9,8), %xmm2             # xmm2 = mem[0],zero
	movslq	12(%rsp), %r9
	vmovsd	(%rax,%r9,8), %xmm3             # xmm3 = mem[0],zero
	vmovlhps	%xmm3, %xmm2, %xmm2             # xmm2 = xmm2[0],xmm3[0]
	vmovups	%xmm1, (%r8)
	vmovups	%xmm2, 16(%r8)
	incq	%rsi
	cmpq	%rdx, %rsi
	jl	.LBB0_2
	jmp	.LBB0_5
.LBB0_3:                                #   in Loop: Header=BB0_2 Depth=1
	movl	$1, (%rdi)
	jmp	.LBB0_4
.LBB0_5:
	movq	%rbp, %rsp
	popq	%rbp
	vzeroupper
	retq
.Lfunc_end0:
	.size	gather, .Lfunc_end0-gather
	.size	.Lgather$local, .Lfunc_end0-gather
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
