// Launch 0 of a run: reduce_cast
//   nodes: "p"
//   p0000 reads  "a": bool[4], strides [1]
//   p0001 writes "intermediate of p": int64[1], strides [1]
/*
b0: operand u8[0..3]
b1: result i64[0..0]
tasks 0
r0 < 4
%0 = load b0(r0) : u8
%1 = equal(%0, 0:u8) : bool
%2 = not(%1) : bool
%3 = cast(%2) : i32
%4 = reduce add over 1(0:i32, r0, %3) : i32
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
	jge	.LBB0_5
# %bb.1:
	movq	(%rdi), %rax
	movq	8(%rdi), %rcx
	.p2align	4
.LBB0_2:                                # =>This Loop Header: Depth=1
                                        #     Child Loop BB0_3 Depth 2
	xorl	%edi, %edi
	xorl	%r8d, %r8d
.LBB0_3:                                #   Parent Loop BB0_2 Depth=1
                                        # =>  This Inner Loop Header: Depth=2
	cmpb	$1, (%rax,%r8)
	sbbl	$-1, %edi
	incq	%r8
	cmpq	$4, %r8
	jne	.LBB0_3
# %bb.4:                                #   in Loop: Header=BB0_2 Depth=1
	movslq	%edi, %rdi
	movq	%rdi, (%rcx)
	incq	%rsi
	cmpq	%rdx, %rsi
	jl	.LBB0_2
.LBB0_5:
	retq
.Lfunc_end0:
	.size	reduce_cast, .Lfunc_end0-reduce_cast
	.size	.Lreduce_cast$local, .Lfunc_end0-reduce_cast
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
