// Launch 12 of a run: gather
//   nodes: "p", "q", "r"
//   p0000 reads  "x": float32[4,5,6], strides [30,6,1]
//   p0001 reads  "intermediate of p": int32[1,-1], strides [-1,1]
//   p0002 reads  "intermediate of q": int32[1,-1], strides [-1,1]
//   p0003 reads  "intermediate of r": int32[1,-1], strides [-1,1]
//   p0004 writes "r": float32[-1,-1,-1], strides [-1,-1,1]
//   p0005 writes "status word": int32[1], strides [1]
//   p0006 reads  "extents": int64[6], strides [1]
/*
b0: operand f32[0..119]
b1: operand i32[0..-1 or more]
b2: operand i32[0..-1 or more]
b3: operand i32[0..-1 or more]
b4: result f32[0..-1 or more]
b5: status i32[0..0]
b6: scalars i64[0..5]
%0 = scalar 4() : index 0..20
task0 < 20, %0
tasks task0
%1 = scalar 2() : index 0..6
i1 < 6, %1
for i1:
  %2 = load b3(i1) : i32
  %3 = cast(%2) : i64
  %4 = less(%3, 0:i64) : bool
  %5 = add(%3, 6:i64) : i64
  %6 = select(%4, %5, %3) : i64
  %7 = cast(%6) : u64
  %8 = less(%7, 6:u64) : bool
  %9 = select(%8, %6, 0:i64) : i64
  %10 = check 1(%9, %8) : i64
  %11 = cast(%10) : index 0..5
  %12 = scalar 5() : index 1..5
  %13 = rem(task0, %12) : index 0..4
  %14 = load b2(%13) : i32
  %15 = cast(%14) : i64
  %16 = less(%15, 0:i64) : bool
  %17 = add(%15, 5:i64) : i64
  %18 = select(%16, %17, %15) : i64
  %19 = cast(%18) : u64
  %20 = less(%19, 5:u64) : bool
  %21 = select(%20, %18, 0:i64) : i64
  %22 = check 2(%21, %20) : i64
  %23 = cast(%22) : index 0..4
  %24 = div(task0, %12) : index 0..19
  %25 = load b1(%24) : i32
  %26 = cast(%25) : i64
  %27 = less(%26, 0:i64) : bool
  %28 = add(%26, 4:i64) : i64
  %29 = select(%27, %28, %26) : i64
  %30 = cast(%29) : u64
  %31 = less(%30, 4:u64) : bool
  %32 = select(%31, %29, 0:i64) : i64
  %33 = check 3(%32, %31) : i64
  %34 = cast(%33) : index 0..3
  %35 = load b0(%11 + %23*6 + %34*30) : f32
  %36 = scalar 3() : index 0..30
  %37 = mul(%24, %36) : index 0..570
  %38 = mul(%13, %1) : index 0..24
  b4[i1 + %37 + %38] = %35
*/
	.file	"warpweld"
	.section	.text.gather,"ax",@progbits
	.globl	gather                          # -- Begin function gather
	.p2align	4
	.type	gather,@function
gather:                                 # @gather
.Lgather$local:
	.type	.Lgather$local,@function
# %bb.0:
	pushq	%rbp
	pushq	%r15
	pushq	%r14
	pushq	%r13
	pushq	%r12
	pushq	%rbx
	movq	%rdx, %rcx
	cmpq	%rdx, %rsi
	jge	.LBB0_15
# %bb.1:
	movq	(%rdi), %r8
	movq	8(%rdi), %r9
	movq	16(%rdi), %r10
	movq	24(%rdi), %r11
	movq	32(%rdi), %rbx
	movq	40(%rdi), %rax
	movq	%rax, -8(%rsp)                  # 8-byte Spill
	movq	48(%rdi), %rdi
	xorl	%r15d, %r15d
	jmp	.LBB0_2
	.p2align	4
.LBB0_14:                               #   in Loop: Header=BB0_2 Depth=1
	incq	%rsi
	cmpq	%rcx, %rsi
	jge	.LBB0_15
.LBB0_2:                                # =>This Loop Header: Depth=1
                                        #     Child Loop BB0_11 Depth 2
	movq	16(%rdi), %r12
	movq	40(%rdi), %r13
	movq	%rsi, %rax
	orq	%r13, %rax
	shrq	$32, %rax
	je	.LBB0_3
# %bb.4:                                #   in Loop: Header=BB0_2 Depth=1
	movq	%rsi, %rax
	xorl	%edx, %edx
	divq	%r13
	jmp	.LBB0_5
	.p2align	4
.LBB0_3:                                #   in Loop: Header=BB0_2 Depth=1
	movl	%esi, %eax
	xorl	%edx, %edx
	divl	%r13d
                                        # kill: def $eax killed $eax def $rax
.LBB0_5:                                #   in Loop: Header=BB0_2 Depth=1
	movslq	(%r9,%rax,4), %rbp
	leaq	4(%rbp), %rdx
	testq	%rbp, %rbp
	cmovnsq	%rbp, %rdx
	cmpq	$4, %rdx
	cmovaeq	%r15, %rdx
	jae	.LBB0_6
.LBB0_7:                                #   in Loop: Header=BB0_2 Depth=1
	imulq	%rax, %r13
	movq	%rsi, %rbp
	subq	%r13, %rbp
	movslq	(%r10,%rbp,4), %r14
	leaq	5(%r14), %r13
	testq	%r14, %r14
	cmovnsq	%r14, %r13
	cmpq	$5, %r13
	cmovaeq	%r15, %r13
	jae	.LBB0_8
# %bb.9:                                #   in Loop: Header=BB0_2 Depth=1
	testq	%r12, %r12
	jle	.LBB0_14
.LBB0_10:                               #   in Loop: Header=BB0_2 Depth=1
	leaq	(%rdx,%rdx), %r14
	shlq	$5, %rdx
	subq	%r14, %rdx
	imulq	%r12, %rbp
	imulq	24(%rdi), %rax
	leaq	(%r13,%r13,2), %r14
	leaq	(%rdx,%r14,2), %rdx
	addq	%rbp, %rax
	leaq	(%r8,%rdx,4), %rdx
	leaq	(%rbx,%rax,4), %rax
	xorl	%r13d, %r13d
	.p2align	4
.LBB0_11:                               #   Parent Loop BB0_2 Depth=1
                                        # =>  This Inner Loop Header: Depth=2
	movslq	(%r11,%r13,4), %r14
	leaq	6(%r14), %rbp
	testq	%r14, %r14
	cmovnsq	%r14, %rbp
	cmpq	$6, %rbp
	cmovaeq	%r15, %rbp
	jae	.LBB0_12
.LBB0_13:                               #   in Loop: Header=BB0_11 Depth=2
	vmovss	(%rdx,%rbp,4), %xmm0            # xmm0 = mem[0],zero,zero,zero
	vmovss	%xmm0, (%rax,%r13,4)
	incq	%r13
	cmpq	%r12, %r13
	jl	.LBB0_11
	jmp	.LBB0_14
.LBB0_12:                               #   in Loop: Header=BB0_11 Depth=2
	movq	-8(%rsp), %r14                  # 8-byte Reload
	movl	$1, (%r14)
	jmp	.LBB0_13
.LBB0_6:                                #   in Loop: Header=BB0_2 Depth=1
	movq	-8(%rsp), %r14                  # 8-byte Reload
	movl	$3, (%r14)
	jmp	.LBB0_7
.LBB0_8:                                #   in Loop: Header=BB0_2 Depth=1
	movq	-8(%rsp), %r14                  # 8-byte Reload
	movl	$2, (%r14)
	testq	%r12, %r12
	jle	.LBB0_14
	jmp	.LBB0_10
.LBB0_15:
	popq	%rbx
	popq	%r12
	popq	%r13
	popq	%r14
	popq	%r15
	popq	%rbp
	retq
.Lfunc_end0:
	.size	gather, .Lfunc_end0-gather
	.size	.Lgather$local, .Lfunc_end0-gather
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
