// Launch 7 of a run: sort
//   nodes: "q"
//   p0000 reads  "intermediate of q": bool[1,5], strides [5,1]
//   p0001 writes "intermediate of q": int32[1,-1], strides [-1,1]
/* sort is an opaque kernel, which the runtime implements. */
