;;; Builds tries of random keys by mutation, and keeps the last two.

(define state 1)
(define (next-random) (set! state (modulo (* state 48271) 2147483647)) state)

(define (insert! node key depth)
  (let ((index (modulo key 4)))
    (cond ((= depth 0) (vector-set! node index (cons key (or (vector-ref node index) '()))))
          (else (if (not (vector-ref node index)) (vector-set! node index (vector #f #f #f #f)))
                (insert! (vector-ref node index) (quotient key 4) (- depth 1))))))

(define (count node)
  (cond ((vector? node) (apply + (map count (vector->list node))))
        (node (length node))
        (else 0)))

(define kept (vector #f #f))
(do ((round 0 (+ round 1))) ((= round 6))
  (let ((root (vector #f #f #f #f)))
    (do ((i 0 (+ i 1))) ((= i 150000)) (insert! root (next-random) 13))
    (vector-set! kept (modulo round 2) root)))
(display (count kept))
(newline)
