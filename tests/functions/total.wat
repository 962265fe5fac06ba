;; The aggregate total(BIGINT), over values that are not NULL.
(module
  (memory (export "memory") 64)
  (func (export "reserve") (param i32) (result i32) (i32.const 16))
  (func (export "total_state") (export "total_merge") (param $groups i32) (param $lists i32) (param $result i32)
    (local $group i32) (local $item i32) (local $end i32) (local $sum i64)
    (loop $next_group
      (local.set $sum (i64.const 0))
      (local.set $end
        (i32.load offset=4 (i32.add (i32.load offset=12 (local.get $lists)) (i32.shl (local.get $group) (i32.const 2)))))
      (loop $next_item
        (local.set $sum (i64.add (local.get $sum) (i64.load
          (i32.add (i32.load offset=8 (i32.load offset=16 (local.get $lists))) (i32.shl (local.get $item) (i32.const 3))))))
        (br_if $next_item (i32.lt_u (local.tee $item (i32.add (local.get $item) (i32.const 1))) (local.get $end))))
      (i64.store
        (i32.add (i32.load offset=8 (local.get $result)) (i32.shl (local.get $group) (i32.const 3))) (local.get $sum))
      (br_if $next_group (i32.lt_u (local.tee $group (i32.add (local.get $group) (i32.const 1))) (local.get $groups)))))
  (func (export "total_finish") (param i32) (param $states i32) (param $result i32)
    (memory.copy (local.get $result) (local.get $states) (i32.const 20))))
