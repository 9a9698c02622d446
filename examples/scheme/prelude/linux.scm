;;; What differs between systems, for Linux.

(define (call-with-current-continuation receiver)
  (let* ((outer %escapes) (escape (cons (%buffer) #f)))
    (set! %escapes (cons escape outer))
    (when (%eq? (%_setjmp (car escape)) 0)
      (set-cdr! escape (receiver (lambda results (%escape escape (apply values results))))))
    (set! %escapes outer)
    (cdr escape)))

(%define-inline (%jump escape) (%_longjmp (car escape) 1))
(%define-inline (%quit status) (%exit status))

;; Linux leaves room for a main thread's stack to grow to 128 MB. Gives the size that was granted.
(define (%grow-stack)
  (let ((limits (%buffer)) (rlimit-stack 3) (wanted 120000000))
    (%getrlimit rlimit-stack limits)
    (let* ((most (%peek (%+ limits 8))) (size (if (%unsigned< most wanted) most wanted)))
      (%poke! limits size)
      (%setrlimit rlimit-stack limits)
      size)))

(define (current-jiffy) (%clock))
(define (jiffies-per-second) 1000000)

(define (current-second)
  (let ((now (%buffer)) (clock-realtime 0))
    (%clock_gettime clock-realtime now)
    (+ (%peek now) (* (%peek (%+ now 8)) 1e-9))))
