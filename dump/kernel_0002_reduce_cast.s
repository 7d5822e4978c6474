// Launch 4 of a run: reduce_cast
//   nodes: "r"
//   p0000 reads  "c": bool[6], strides [1]
//   p0001 writes "intermediate of r": int64[1], strides [1]
// Launch 6 of a run: reduce_cast
//   nodes: "t"
//   p0000 reads  "k": bool[6], strides [1]
//   p0001 writes "intermediate of t": int64[1], strides [1]
/*
b0: operand u8[0..5]
b1: result i64[0..0]
tasks 0
lane0 < 6
%0 = load b0(lane0) : u8
%1 = equal(%0, 0:u8) : bool
%2 = not(%1) : bool
%3 = cast(%2) : i32
%4 = reduce add over 1(0:i32, lane0, %3) : i32
%5 = cast(%4) : i64
b1[0] = %5
*/
	.file	"warpweld"
	.section	.text.reduce_cast,"ax",@progbits
	.globl	reduce_cast                     # -- Begin function reduce_cast
	.p2align	4
	.type	reduce_cast,@function
reduce_cast:                            # @reduce_cast
.Lreduce_cast$local:
	.type	.Lreduce_cast$local,@function
# %bb.0:
	cmpq	%rdx, %rsi
	jge	.LBB0_3
# %bb.1:
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	movw	$63, %di
	kmovd	%edi, %k1
	.p2align	4
.LBB0_2:                                # =>This Inner Loop Header: Depth=1
	vmovdqu8	(%rax), %xmm0 {%k1} {z}
	vptestmb	%xmm0, %xmm0, %k0
	vpmovm2d	%k0, %ymm0
	vpsrld	$31, %ymm0, %ymm0
	vextracti128	$1, %ymm0, %xmm1
	vpaddd	%xmm1, %xmm0, %xmm1
	vpshufd	$238, %xmm0, %xmm0              # xmm0 = xmm0[2,3,2,3]
	vpaddd	%xmm0, %xmm1, %xmm0
	vmovd	%xmm0, %edi
	vpextrd	$1, %xmm0, %r8d
	addl	%edi, %r8d
	movq	%r8, (%rcx)
	incq	%rsi
	cmpq	%rdx, %rsi
	jl	.LBB0_2
.LBB0_3:
	vzeroupper
	retq
.Lfunc_end0:
	.size	reduce_cast, .Lfunc_end0-reduce_cast
	.size	.Lreduce_cast$local, .Lfunc_end0-reduce_cast
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
