;;; Takeuchi's function three ways: direct, passing continuations, and escaping. Input: a size.

(define (direct x y z)
  (if (< y x) (direct (direct (- x 1) y z) (direct (- y 1) z x) (direct (- z 1) x y)) z))

(define (passing x y z done)
  (if (< y x)
      (passing (- x 1) y z
               (lambda (a)
                 (passing (- y 1) z x
                          (lambda (b) (passing (- z 1) x y (lambda (c) (passing a b c done)))))))
      (done z)))

(define (escaping x y z)
  (call/cc
   (lambda (return)
     (unless (< y x) (return z))
     (escaping (escaping (- x 1) y z) (escaping (- y 1) z x) (escaping (- z 1) x y)))))

(let* ((z (read)) (y (* 2 z)) (x (* 3 z)))
  (display (list (direct x y z) (passing x y z values) (escaping x y z)))
  (newline))
