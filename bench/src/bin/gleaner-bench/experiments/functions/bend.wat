;; bend(DOUBLE) RETURNS DOUBLE: sqrt(x * x + 1) / (x + 2).
(module
  (memory (export "memory") 1)

  ;; Each call's block begins at the second page.
  (func (export "reserve") (param $bytes i32) (result i32)
    (loop $grow
      (if (i32.lt_u (i32.shl (i32.sub (memory.size) (i32.const 1)) (i32.const 16)) (local.get $bytes))
        (then (drop (memory.grow (i32.const 1))) (br $grow))))
    (i32.const 65536))

  (func (export "bend") (param $rows i32) (param $arguments i32) (param $result i32)
    (local $from i32) (local $to i32) (local $end i32) (local $x f64)
    (local.set $from (i32.load offset=8 (local.get $arguments)))
    (local.set $to (i32.load offset=8 (local.get $result)))
    (local.set $end (i32.add (local.get $from) (i32.shl (local.get $rows) (i32.const 3))))
    (loop $row
      (local.set $x (f64.load (local.get $from)))
      (f64.store (local.get $to)
        (f64.div
          (f64.sqrt (f64.add (f64.mul (local.get $x) (local.get $x)) (f64.const 1)))
          (f64.add (local.get $x) (f64.const 2))))
      (local.set $to (i32.add (local.get $to) (i32.const 8)))
      (local.set $from (i32.add (local.get $from) (i32.const 8)))
      (br_if $row (i32.lt_u (local.get $from) (local.get $end))))))
