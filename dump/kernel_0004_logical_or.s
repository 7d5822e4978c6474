// Launch 6 of a run: logical_or
//   nodes: "q"
//   p0000 reads  "b": bool[5], strides [1]
//   p0001 writes "intermediate of q": bool[1,5], strides [5,1]
/*
b0: operand u8[0..4]
b1: result bool[0..4]
tasks 0
lane0 < 5
%0 = load b0(lane0) : u8
%1 = equal(%0, 0:u8) : bool
%2 = not(%1) : bool
b1[lane0] = %2
*/
	.file	"warpweld"
	.section	.rodata.cst16,"aM",@progbits,16
	.p2align	4, 0x0                          # -- Begin function logical_or
.LCPI0_0:
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.byte	1                               # 0x1
	.zero	1
	.zero	1
	.zero	1
	.zero	1
	.zero	1
	.zero	1
	.zero	1
	.zero	1
	.section	.rodata,"a",@progbits
.LCPI0_1:
	.byte	1                               # 0x1
	.section	.text.logical_or,"ax",@progbits
	.globl	logical_or
	.p2align	4
	.type	logical_or,@function
logical_or:                             # @logical_or
.Llogical_or$local:
	.type	.Llogical_or$local,@function
# %bb.0:
	cmpq	%rdx, %rsi
	jge	.LBB0_3
# %bb.1:
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	movw	$31, %di
	kmovd	%edi, %k1
	vpxor	%xmm0, %xmm0, %xmm0
	vpbroadcastb	.LCPI0_1(%rip), %xmm1   # xmm1 = [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]
	.p2align	4
.LBB0_2:                                # =>This Inner Loop Header: Depth=1
	vmovdqu8	(%rax), %xmm2 {%k1} {z}
	vpcmpeqb	%xmm0, %xmm2, %xmm2
	vpandn	%xmm1, %xmm2, %xmm2
	vmovdqu8	%xmm2, (%rcx) {%k1}
	incq	%rsi
	cmpq	%rdx, %rsi
	jl	.LBB0_2
.LBB0_3:
	retq
.Lfunc_end0:
	.size	logical_or, .Lfunc_end0-logical_or
	.size	.Llogical_or$local, .Lfunc_end0-logical_or
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
