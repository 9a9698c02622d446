;;; Loops that would fill the stack without proper tail calls, and one recursion that is truly deep.
;;; Input: the number of steps.

(define steps (read))

(define (narrow n) (if (zero? n) 'narrow (wide (- n 1) 1 2 3 4 5 6 7 (list n))))
(define (wide n a b c d e f g box)
  (cond ((zero? n) (list a b c d e f g box))
        (else (and #t (or #f (when #t (case 1 ((1) (narrow (- n 1))))))))))

(define states
  (vector (lambda (n . seen) (next n (length seen) 'a 'b 'c))
          (lambda (n w x y z) (apply next n (list z y x w)))
          (lambda (n first . rest) (next n (cons first rest)))))
(define (next n . seen)
  (if (zero? n) seen (apply (vector-ref states (modulo (- steps n) 3)) (- n 1) seen)))

(define (parity n)
  (define calls 0)
  (define (even n) (set! calls (+ calls 1)) (if (= n 0) (list 'even calls) (odd (- n 1))))
  (define (odd n) (if (= n 0) (list 'odd calls) (even (- n 1))))
  (even n))

(define (count-down n) (if (zero? n) '() (cons n (count-down (- n 1)))))

(for-each (lambda (result) (write result) (newline))
          (list (narrow (+ (* 10 steps) 1)) (next steps) (parity (* 10 steps))
                (length (count-down (quotient steps 10)))))
