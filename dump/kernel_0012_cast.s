// Launch 19 of a run: cast
//   nodes: "o"
//   p0000 reads  "r": float32[-1,-1,-1], strides [-1,-1,1]
//   p0001 writes "o": float32[-1,-1,-1,-1], strides [-1,-1,-1,1]
//   p0002 reads  "extents": int64[101], strides [1]
/*
b0: operand f32[0..-1 or more]
b1: result f32[0..-9223372036854775807 or more]
b2: scalars i64[0..100]
%0 = scalar 63() : index -1073741823..8
task0 < 8, %0
tasks task0
%1 = scalar 64() : index -1073741823..16
x1 < 16, %1
for x1:
  %2 = scalar 62() : index 0..1073741823
  %3 = scalar 45() : index 89478485..1073741823
  %4 = scalar 8() : index 1..6
  %5 = rem(%3 + x1, %4) : index 0..5
  %6 = scalar 55() : index -1073741823..1073741823
  %7 = div(%3 + x1, %4) : index 14913080..1073741823
  %8 = scalar 14() : index 1..5
  %9 = div(%6 + %7, %8) : index 0..1073741823
  %10 = scalar 16() : index 0..30
  %11 = mul(%9, %10) : index 0..1073741823
  %12 = rem(%6 + %7, %8) : index 0..4
  %13 = scalar 6() : index 0..6
  %14 = mul(%12, %13) : index 0..24
  %15 = load b0(%2*-1 + %5 + %11 + %14) : f32
  b1[x1] = %15
%16 = scalar 66() : index -1073741823..4194304
%17 = mul(task0, %16) : index -1073741823..29360128
%18 = max(%17, 0) : index 0..29360128
%19 = scalar 65() : index -1073741823..1073741823
%20 = min(%19, %16 + %17) : index -1073741823..33554432
v2 < 33554432, %18*-1 + %20
for v2:
  %21 = scalar 83() : index 89478485..1073741823
  %22 = scalar 59() : index -1073741823..536870912
  %23 = min(%18*16 + v2*16, %22 + -16) : index -1073741823..536870896
  lane3 < 16, v2
  %24 = rem(%21 + %23 + lane3, %4) : index 0..5
  %25 = div(%21 + %23 + lane3, %4) : index 0..1073741823
  %26 = scalar 89() : index -1073741823..1073741823
  %27 = div(%25 + %26, %8) : index 0..1073741823
  %28 = mul(%27, %10) : index 0..1073741823
  %29 = rem(%25 + %26, %8) : index 0..4
  %30 = mul(%29, %13) : index 0..24
  %31 = scalar 100() : index 0..1073741823
  %32 = load b0(%24 + %28 + %30 + %31*-1) : f32
  b1[%23 + lane3] = %32
*/
	.file	"warpweld"
	.section	.rodata,"a",@progbits
	.p2align	6, 0x0                          # -- Begin function cast
.LCPI0_0:
	.long	0                               # 0x0
	.long	1                               # 0x1
	.long	2                               # 0x2
	.long	3                               # 0x3
	.long	4                               # 0x4
	.long	5                               # 0x5
	.long	6                               # 0x6
	.long	7                               # 0x7
	.long	8                               # 0x8
	.long	9                               # 0x9
	.long	10                              # 0xa
	.long	11                              # 0xb
	.long	12                              # 0xc
	.long	13                              # 0xd
	.long	14                              # 0xe
	.long	15                              # 0xf
	.section	.text.cast,"ax",@progbits
	.globl	cast
	.p2align	4
	.type	cast,@function
cast:                                   # @cast
.Lcast$local:
	.type	.Lcast$local,@function
# %bb.0:
	pushq	%rbp
	movq	%rsp, %rbp
	pushq	%r15
	pushq	%r14
	pushq	%r13
	pushq	%r12
	pushq	%rbx
	andq	$-64, %rsp
	subq	$256, %rsp                      # imm = 0x100
	movq	%rsi, %r10
	movq	%rdx, 184(%rsp)                 # 8-byte Spill
	cmpq	%rdx, %rsi
	jge	.LBB0_15
# %bb.1:
	movq	(%rdi), %rax
	movq	%rax, 40(%rsp)                  # 8-byte Spill
	movq	8(%rdi), %r11
	movq	16(%rdi), %rbx
	vmovdqa64	.LCPI0_0(%rip), %zmm0   # zmm0 = [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15]
	movq	%rbx, 48(%rsp)                  # 8-byte Spill
	jmp	.LBB0_2
	.p2align	4
.LBB0_14:                               #   in Loop: Header=BB0_2 Depth=1
	incq	%r10
	cmpq	184(%rsp), %r10                 # 8-byte Folded Reload
	jge	.LBB0_15
.LBB0_2:                                # =>This Loop Header: Depth=1
                                        #     Child Loop BB0_4 Depth 2
                                        #     Child Loop BB0_13 Depth 2
	movq	%r10, 192(%rsp)                 # 8-byte Spill
	movq	512(%rbx), %r10
	movq	48(%rbx), %rax
	movq	%rax, 56(%rsp)                  # 8-byte Spill
	movq	64(%rbx), %r13
	movq	112(%rbx), %r12
	movq	128(%rbx), %r15
	testq	%r10, %r10
	jle	.LBB0_11
# %bb.3:                                #   in Loop: Header=BB0_2 Depth=1
	movq	48(%rsp), %rdx                  # 8-byte Reload
	movq	496(%rdx), %rax
	shlq	$2, %rax
	movq	40(%rsp), %rcx                  # 8-byte Reload
	subq	%rax, %rcx
	movq	360(%rdx), %rbx
	movq	440(%rdx), %rsi
	xorl	%r14d, %r14d
	jmp	.LBB0_4
	.p2align	4
.LBB0_9:                                #   in Loop: Header=BB0_4 Depth=2
	movq	%r9, %rax
	xorl	%edx, %edx
	divq	%r12
.LBB0_10:                               #   in Loop: Header=BB0_4 Depth=2
	movq	%rax, %rdx
	imulq	%r12, %rdx
	subq	%rdx, %r9
	imulq	56(%rsp), %r9                   # 8-byte Folded Reload
	imulq	%r15, %rax
	imulq	%r13, %r8
	subq	%r8, %rdi
	addq	%rax, %rdi
	addq	%r9, %rdi
	vmovd	(%rcx,%rdi,4), %xmm1            # xmm1 = mem[0],zero,zero,zero
	vmovd	%xmm1, (%r11,%r14,4)
	incq	%r14
	cmpq	%r10, %r14
	jge	.LBB0_11
.LBB0_4:                                #   Parent Loop BB0_2 Depth=1
                                        # =>  This Inner Loop Header: Depth=2
	leaq	(%rbx,%r14), %rdi
	movq	%rdi, %rax
	orq	%r13, %rax
	shrq	$32, %rax
	je	.LBB0_5
# %bb.6:                                #   in Loop: Header=BB0_4 Depth=2
	movq	%rdi, %rax
	xorl	%edx, %edx
	divq	%r13
	movq	%rax, %r8
	jmp	.LBB0_7
	.p2align	4
.LBB0_5:                                #   in Loop: Header=BB0_4 Depth=2
	movl	%edi, %eax
	xorl	%edx, %edx
	divl	%r13d
	movl	%eax, %r8d
.LBB0_7:                                #   in Loop: Header=BB0_4 Depth=2
	leaq	(%rsi,%r8), %r9
	movq	%r9, %rax
	orq	%r12, %rax
	shrq	$32, %rax
	jne	.LBB0_9
# %bb.8:                                #   in Loop: Header=BB0_4 Depth=2
	movl	%r9d, %eax
	xorl	%edx, %edx
	divl	%r12d
                                        # kill: def $eax killed $eax def $rax
	jmp	.LBB0_10
	.p2align	4
.LBB0_11:                               #   in Loop: Header=BB0_2 Depth=1
	movq	48(%rsp), %rbx                  # 8-byte Reload
	movq	520(%rbx), %rcx
	movq	528(%rbx), %rax
	movq	192(%rsp), %r10                 # 8-byte Reload
	movq	%r10, %rdx
	imulq	%rax, %rdx
	addq	%rdx, %rax
	cmpq	%rax, %rcx
	cmovlq	%rcx, %rax
	movq	%rdx, %rcx
	sarq	$63, %rcx
	andnq	%rdx, %rcx, %rdx
	subq	%rdx, %rax
	testq	%rax, %rax
	jle	.LBB0_14
# %bb.12:                               #   in Loop: Header=BB0_2 Depth=1
	movq	472(%rbx), %rdi
	movq	800(%rbx), %rcx
	shlq	$2, %rcx
	movq	40(%rsp), %r8                   # 8-byte Reload
	subq	%rcx, %r8
	shlq	$4, %rdx
	addq	$-16, %rdi
	vpbroadcastd	664(%rbx), %zmm1
	vpbroadcastd	%r13d, %zmm2
	vpbroadcastd	712(%rbx), %zmm3
	vcvtdq2pd	%ymm2, %zmm4
	vpbroadcastd	%r12d, %zmm5
	vextracti64x4	$1, %zmm2, %ymm6
	vcvtdq2pd	%ymm6, %zmm6
	movq	56(%rsp), %rcx                  # 8-byte Reload
	vpbroadcastd	%ecx, %zmm7
	vpbroadcastd	%r15d, %zmm8
	vcvtdq2pd	%ymm5, %zmm9
	vextracti64x4	$1, %zmm5, %ymm10
	vcvtdq2pd	%ymm10, %zmm10
	xorl	%r9d, %r9d
	.p2align	4
.LBB0_13:                               #   Parent Loop BB0_2 Depth=1
                                        # =>  This Inner Loop Header: Depth=2
	movq	%r9, %rcx
	shlq	$4, %rcx
	addq	%rdx, %rcx
	cmpq	%rdi, %rcx
	cmovgeq	%rdi, %rcx
	vpbroadcastd	%ecx, %zmm11
	vpaddd	%zmm11, %zmm1, %zmm11
	vpaddd	%zmm0, %zmm11, %zmm11
	vcvtdq2pd	%ymm11, %zmm12
	vextracti64x4	$1, %zmm11, %ymm13
	vcvtdq2pd	%ymm13, %zmm13
	vdivpd	%zmm4, %zmm12, %zmm12
	vdivpd	%zmm6, %zmm13, %zmm13
	vcvttpd2dq	%zmm12, %ymm12
	vcvttpd2dq	%zmm13, %ymm13
	vinserti64x4	$1, %ymm13, %zmm12, %zmm12
	vpaddd	%zmm12, %zmm3, %zmm13
	vcvtdq2pd	%ymm13, %zmm14
	vextracti64x4	$1, %zmm13, %ymm15
	vcvtdq2pd	%ymm15, %zmm15
	vdivpd	%zmm9, %zmm14, %zmm14
	vdivpd	%zmm10, %zmm15, %zmm15
	vcvttpd2dq	%zmm14, %ymm14
	vcvttpd2dq	%zmm15, %ymm15
	vinserti64x4	$1, %ymm15, %zmm14, %zmm14
	vpmulld	%zmm5, %zmm14, %zmm15
	vpsubd	%zmm15, %zmm13, %zmm13
	vpmulld	%zmm8, %zmm14, %zmm14
	vpmulld	%zmm2, %zmm12, %zmm12
	vpmulld	%zmm7, %zmm13, %zmm13
	vpsubd	%zmm12, %zmm11, %zmm11
	vpaddd	%zmm14, %zmm11, %zmm11
	vpaddd	%zmm13, %zmm11, %zmm11
	vmovdqa64	%zmm11, 64(%rsp)
	movslq	64(%rsp), %rsi
	vmovss	(%r8,%rsi,4), %xmm11            # xmm11 = mem[0],zero,zero,zero
	movslq	68(%rsp), %rsi
	vinsertps	$16, (%r8,%rsi,4), %xmm11, %xmm11 # xmm11 = xmm11[0],mem[0],xmm11[2,3]
	movslq	72(%rsp), %rsi
	vinsertps	$32, (%r8,%rsi,4), %xmm11, %xmm11 # xmm11 = xmm11[0,1],mem[0],xmm11[3]
	movslq	76(%rsp), %rsi
	vinsertps	$48, (%r8,%rsi,4), %xmm11, %xmm11 # xmm11 = xmm11[0,1,2],mem[0]
	movslq	80(%rsp), %rsi
	vmovss	(%r8,%rsi,4), %xmm12            # xmm12 = mem[0],zero,zero,zero
	movslq	84(%rsp), %rsi
	vinsertps	$16, (%r8,%rsi,4), %xmm12, %xmm12 # xmm12 = xmm12[0],mem[0],xmm12[2,3]
	movslq	88(%rsp), %rsi
	vinsertps	$32, (%r8,%rsi,4), %xmm12, %xmm12 # xmm12 = xmm12[0,1],mem[0],xmm12[3]
	movslq	92(%rsp), %rsi
	vinsertps	$48, (%r8,%rsi,4), %xmm12, %xmm12 # xmm12 = xmm12[0,1,2],mem[0]
	movslq	96(%rsp), %rsi
	vmovss	(%r8,%rsi,4), %xmm13            # xmm13 = mem[0],zero,zero,zero
	movslq	100(%rsp), %rsi
	vinsertps	$16, (%r8,%rsi,4), %xmm13, %xmm13 # xmm13 = xmm13[0],mem[0],xmm13[2,3]
	movslq	104(%rsp), %rsi
	vinsertps	$32, (%r8,%rsi,4), %xmm13, %xmm13 # xmm13 = xmm13[0,1],mem[0],xmm13[3]
	movslq	108(%rsp), %rsi
	vinsertps	$48, (%r8,%rsi,4), %xmm13, %xmm13 # xmm13 = xmm13[0,1,2],mem[0]
	movslq	112(%rsp), %rsi
	vmovss	(%r8,%rsi,4), %xmm14            # xmm14 = mem[0],zero,zero,zero
	movslq	116(%rsp), %rsi
	vinsertps	$16, (%r8,%rsi,4), %xmm14, %xmm14 # xmm14 = xmm14[0],mem[0],xmm14[2,3]
	movslq	120(%rsp), %rsi
	vinsertps	$32, (%r8,%rsi,4), %xmm14, %xmm14 # xmm14 = xmm14[0,1],mem[0],xmm14[3]
	movslq	124(%rsp), %rsi
	vinsertf128	$1, %xmm12, %ymm11, %ymm11
	vinsertps	$48, (%r8,%rsi,4), %xmm14, %xmm12 # xmm12 = xmm14[0,1,2],mem[0]
	vinsertf128	$1, %xmm12, %ymm13, %ymm12
	vinsertf64x4	$1, %ymm12, %zmm11, %zmm11
	vmovups	%zmm11, (%r11,%rcx,4)
	incq	%r9
	cmpq	%rax, %r9
	jl	.LBB0_13
	jmp	.LBB0_14
.LBB0_15:
	leaq	-40(%rbp), %rsp
	popq	%rbx
	popq	%r12
	popq	%r13
	popq	%r14
	popq	%r15
	popq	%rbp
	vzeroupper
	retq
.Lfunc_end0:
	.size	cast, .Lfunc_end0-cast
	.size	.Lcast$local, .Lfunc_end0-cast
                                        # -- End function
	.section	".note.GNU-stack","",@progbits
