; Named barriers in shared memory. Each word counts openings in its upper bits, and in its low byte the
; warps that have come since.

@warpweft.named_barriers = internal addrspace(3) global [16 x i32] undef, align 16

; Runs at the start of a kernel, when all its threads are there.
define void @warpweft.named_barriers.reset() alwaysinline convergent nounwind {
  %x = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %y = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %z = call i32 @llvm.nvvm.read.ptx.sreg.tid.z()
  %xy = or i32 %x, %y
  %any = or i32 %xy, %z
  %is_first = icmp eq i32 %any, 0
  br i1 %is_first, label %clear, label %meet
clear:
  store <16 x i32> zeroinitializer, ptr addrspace(3) @warpweft.named_barriers, align 16
  br label %meet
meet:
  call void @llvm.nvvm.barrier.sync(i32 0)
  ret void
}
declare void @llvm.nvvm.barrier.sync(i32)

; One lane takes a ticket for its warp, and the last ticket of an opening moves the count on. The result
; is what the word will be at least, once this warp's opening has happened.
define i32 @warpweft.named_barriers.arrive(i32 %id, i32 %threads) alwaysinline convergent nounwind {
  %word = getelementptr i32, ptr addrspace(3) @warpweft.named_barriers, i32 %id
  %address = ptrtoint ptr addrspace(3) %word to i32
  %warps = lshr i32 %threads, 5
  %opened = call i32 asm sideeffect "{
    .reg .b32 live, leader, lane, before, ticket, openings, rest; .reg .pred leads, opens;
    bar.warp.sync -1;
    setp.eq.u32 leads, 0, 0; vote.sync.ballot.b32 live, leads, -1;
    bfind.u32 leader, live; mov.u32 lane, %laneid; setp.eq.u32 leads, lane, leader;
    mov.b32 before, 0; @leads atom.acq_rel.cta.shared.add.u32 before, [$1], 1;
    shfl.sync.idx.b32 before, before, leader, 31, -1;
    and.b32 ticket, before, 255; div.u32 openings, ticket, $2; add.u32 openings, openings, 1;
    mad.lo.u32 rest, openings, $2, -1; setp.eq.and.u32 opens, rest, ticket, leads;
    sub.u32 rest, 256, $2; @opens red.relaxed.cta.shared.add.u32 [$1], rest;
    sub.u32 before, before, ticket; mad.lo.u32 $0, openings, 256, before;
  }", "=r,r,r,~{memory}"(i32 %address, i32 %warps) convergent
  ret i32 %opened
}

define void @warpweft.named_barriers.sync(i32 %id, i32 %threads) alwaysinline convergent nounwind {
start:
  %word = getelementptr i32, ptr addrspace(3) @warpweft.named_barriers, i32 %id
  %address = ptrtoint ptr addrspace(3) %word to i32
  %opened = call i32 @warpweft.named_barriers.arrive(i32 %id, i32 %threads)
  br label %poll
poll:
  %now = call i32 asm sideeffect "ld.acquire.cta.shared.u32 $0, [$1];", "=r,r,~{memory}"(i32 %address) convergent
  %lead = sub i32 %now, %opened
  %is_shut = icmp slt i32 %lead, 0
  br i1 %is_shut, label %poll, label %done
done:
  call void asm sideeffect "bar.warp.sync -1;", "~{memory}"() convergent
  ret void
}
